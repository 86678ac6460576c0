"""Keys and ciphertexts made by hand, to have them come late, never, or wrong."""

import base64
import json
import secrets

import vodozemac
from hermes_troupe.platforms.matrix.api import path
from nio import ToDeviceMessage

ENCRYPTED = "m.room.encrypted"


def send_to_device(person, bot, kind, content, change=lambda payload: None):
    """An Olm message from nio's own session, after `change` has had its way with the payload."""

    async def send(client):
        olm, device = client.olm, client.olm.device_store[bot.id][bot.device]
        payload = {"type": kind, "content": content, "sender": person.id, "recipient": bot.id}
        payload |= {"keys": {"ed25519": olm.account.identity_keys["ed25519"]}}
        payload |= {"recipient_keys": {"ed25519": device.ed25519}}
        change(payload)
        message = olm.session_store.get(device.curve25519).encrypt(json.dumps(payload))
        sealed = {
            "algorithm": "m.olm.v1.curve25519-aes-sha2",
            "sender_key": olm.account.identity_keys["curve25519"],
            "ciphertext": {
                device.curve25519: {"type": message.to_parts()[0], "body": b64(message.to_parts()[1])}
            },
        }
        await client.to_device(ToDeviceMessage(ENCRYPTED, bot.id, device.id, sealed))

    person.run(send)


def b64(data):
    return base64.b64encode(data).decode().rstrip("=")


def secret_session(person, room, text, meant_for=None, mention=None):
    """Post under a session that nobody was given. Returns the event's id and the m.room_key."""
    session = vodozemac.GroupSession()
    common = {"algorithm": "m.megolm.v1.aes-sha2", "session_id": session.session_id}
    key = common | {"room_id": room, "session_key": session.session_key.to_base64()}
    content = {"msgtype": "m.text", "body": text, "m.mentions": {"user_ids": [mention.id] if mention else []}}
    payload = {"type": "m.room.message", "room_id": meant_for or room, "content": content}
    return post_raw(
        person, room, common | {"ciphertext": session.encrypt(json.dumps(payload).encode()).to_base64()}
    ), key


def post_raw(person, room, content):
    return person.call("PUT", path("rooms", room, "send", ENCRYPTED, secrets.token_hex()), content)[
        "event_id"
    ]
