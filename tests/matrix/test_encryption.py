"""Encryption against a real Synapse, with matrix-nio on the other side."""

import base64
import json
import secrets
import time
from pathlib import Path

import pytest
import vodozemac
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hermes_troupe.platforms.kit import http
from hermes_troupe.platforms.matrix.api import Api, path
from hermes_troupe.platforms.matrix.encryption import CannotEncrypt, Encryption, secret_storage
from hermes_troupe.platforms.port import NeedsOperator, NotStored, Outage, Unavailable
from lab.olm import ENCRYPTED, b64, post_raw, secret_session, send_to_device
from lab.people import Person
from support.link import RecordingLink, until

pytestmark = pytest.mark.matrix


class Bot:
    """Drives `Encryption` as the connector does, one sync at a time."""

    def __init__(self, synapse, account, **env):
        self.synapse, self.account, self.id, self.env = synapse, account, account.id, env
        self.device, self.link = account.device, RecordingLink()
        self.api = Api(http.open_client({}, synapse.url), account.token)
        self.heard = []

    async def start(self):
        """Also a restart: only the link's state is left."""
        self.encryption = Encryption(self.api, self.link, self.env)
        await self.encryption.start()
        return self

    def call(self, method, where, body=None):
        return self.synapse.call(self.account, method, where, body)

    async def fetch_sync(self):
        # Synapse caches answers by their query, which the time-out is part of.
        query = {"since": self.link.state.get("cursor"), "timeout": 1 + secrets.randbelow(40)}
        query["filter"] = json.dumps({"room": {"timeline": {"limit": 500}}, "tag": secrets.token_hex()})
        return await self.api.call("GET", "sync", query=query)

    async def sync(self, answer=None, *, commit=True):
        answer = answer or await self.fetch_sync()
        late = await self.encryption.receive(answer)
        events = [event for events in late.events.values() for event in events]
        for room, news in answer.get("rooms", {}).get("join", {}).items():
            events += await self.encryption.decrypt(room, news["timeline"]["events"])
        bodies = [event["content"].get("body") for event in events if event["type"] == "m.room.message"]
        if commit:
            await self.link.save({"cursor": answer["next_batch"], **late.state})
            self.heard += bodies
        return bodies

    async def say(self, room, text, **more):
        content = await self.encryption.encrypt(
            room, "m.room.message", {"msgtype": "m.text", "body": text} | more
        )
        self.call("PUT", path("rooms", room, "send", ENCRYPTED, secrets.token_hex()), content)
        return content

    def raw(self, room, event):
        return self.call("GET", path("rooms", room, "event", event))

    def unread(self):
        return {
            note["message"]: note["reason"]
            for key, note in self.link.state.items()
            if key.startswith("unread/")
        }

    def clear(self, room):
        for key, origin in self.link.origins.items():
            if origin.chat == room:
                self.link.state.pop(key, None)

    def published(self):
        return self.call("POST", "keys/query", {"device_keys": {self.id: []}})

    def one_time_keys(self):
        return self.call("POST", "keys/upload")["one_time_key_counts"]["signed_curve25519"]

    async def is_signed(self):
        (finding,) = await Encryption(self.api, self.link, {}).check()
        return finding.what.endswith(" is cross-signed")


@pytest.fixture
async def bots(synapse):
    made = []

    def make(account=None, **env):
        made.append(Bot(synapse, account or synapse.register("Hermes"), **env))
        return made[-1]

    yield make
    for bot in made:
        await bot.api.client.aclose()


@pytest.fixture
async def bot(bots):
    return await bots().start()


@pytest.fixture
def ada(person):
    return person("Ada")


@pytest.fixture
async def room(bot, ada):
    room = ada.create_room("Secrets", invite=[bot.id])
    bot.call("POST", f"rooms/{room}/join")
    await bot.sync()
    return room


def reads(person, room, text):
    return until(lambda: [each for each in person.messages(room) if each.body == text and each.was_encrypted])


def without_keys(answer):
    return answer | {"to_device": {"events": []}}


def only_keys(answer):
    return {"next_batch": answer["next_batch"], "to_device": answer["to_device"]}


async def test_messages_cross_in_both_directions_and_across_restarts(bot, ada, room):
    for turn in range(3):
        asked = ada.say(room, f"question {turn} 你好")
        assert f"question {turn} 你好" in await bot.sync()
        relation = {"m.in_reply_to": {"event_id": asked}}
        sent = await bot.say(room, f"answer {turn} 好的", **{"m.relates_to": relation})
        assert sent["m.relates_to"] == relation
        assert "answer" not in json.dumps(sent)
        await reads(ada, room, f"answer {turn} 好的")
        await bot.start()
    await bot.sync()
    assert [text for text in bot.heard if text.startswith("answer")] == [f"answer {n} 好的" for n in range(3)]
    assert bot.unread() == {}


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_batch_is_read_whichever_of_its_commits_fails(bot, person, restarts, caplog):
    save = bot.link.save
    for failing in range(10):
        # Each sender is new, and so uses up a one-time key.
        sender, commits = person("Ben"), iter(range(100))
        room = sender.create_room(invite=[bot.id])
        bot.call("POST", f"rooms/{room}/join")
        sender.say(room, "still here")

        async def failing_save(*args, commits=commits, failing=failing):
            if next(commits) == failing:
                raise NotStored("the disk is full")
            await save(*args)

        bot.link.save = failing_save
        try:
            await bot.sync()
            break
        except NotStored:
            bot.link.save = save
        if restarts:
            await bot.start()
        assert await bot.sync() == ["still here"]
    assert 3 <= failing < 9
    assert "did not open" not in caplog.text


async def test_nothing_leaves_that_was_not_saved_first(bots, bot, ada, room):
    requests = []

    async def note(request):
        requests.append(request.url.path.split("/")[-2:])

    bot.api.client.event_hooks["request"].append(note)
    bot.link.full = True
    with pytest.raises(NotStored):
        await bot.say(room, "lost")
    assert requests[-1] == ["keys", "claim"]
    bot.link.full = False
    await bot.say(room, "kept")
    await reads(ada, room, "kept")

    new = bots()
    new.link.full = True
    with pytest.raises(NotStored):
        await new.start()
    assert not new.published()["device_keys"][new.id]


async def test_a_message_is_read_when_its_key_comes_late(bot, ada, room):
    first = ada.say(room, "one")
    ada.say(room, "two")
    withdrawn = ada.say(room, "three")
    answer = await bot.fetch_sync()
    assert await bot.sync(without_keys(answer)) == []
    assert bot.unread()[first] == "the sender's client has not given the bot its key"
    assert "cannot be decrypted" in bot.link.warnings[f"unread {room}"]
    ada.redact(room, withdrawn)
    await bot.sync()

    await bot.start()
    assert await bot.sync(only_keys(answer), commit=False) == ["one", "two"]
    await bot.start()
    assert await bot.sync() == ["one", "two"]
    assert await bot.sync() == []
    assert (bot.unread(), bot.link.warnings.get(f"unread {room}")) == ({}, None)


async def test_a_missing_key_is_asked_for_and_taken_only_from_its_maker(bot, ada, room, person):
    ada.say(room, "hello")
    other = bot.synapse.log_in(ada.account)
    event, key = secret_session(ada, room, "late")
    await bot.sync()
    (request,) = bot.synapse.call(other, "GET", "sync")["to_device"]["events"]
    assert (request["type"], request["content"]["body"]["session_id"]) == (
        "m.room_key_request",
        key["session_id"],
    )

    exported = (
        vodozemac.InboundGroupSession(vodozemac.SessionKey(key["session_key"])).export_at(0).to_base64()
    )
    forwarded = key | {"session_key": exported, "sender_key": "another device's"}
    send_to_device(ada, bot, "m.forwarded_room_key", forwarded)
    ben = person("Ben")
    ada.invite(room, ben.id)
    ben.join(room)
    ben.say(room, "hi")
    send_to_device(ben, bot, "m.room_key", key)
    assert await bot.sync() == ["hi"]

    ours = ada.client.olm.account.identity_keys["curve25519"]
    send_to_device(ada, bot, "m.forwarded_room_key", forwarded | {"sender_key": ours})
    assert await bot.sync() == ["late"]
    assert event not in bot.unread()


async def test_a_key_whose_envelope_does_not_add_up_is_refused(bot, ada, room):
    ada.say(room, "hello")
    stranger = vodozemac.Account().ed25519_key.to_base64()
    expected = {}
    for change, reason in [
        ({"sender": "@eve:localhost"}, "its key was sent under another's name"),
        ({"recipient": "@eve:localhost"}, "its key was meant for another device"),
        ({"recipient_keys": {"ed25519": stranger}}, "its key was meant for another device"),
        (
            {"keys": {"ed25519": stranger}},
            "its key came from a device that the sender's homeserver does not list",
        ),
        (
            {"sender_device_keys": {"device_id": "X"}},
            "its key came from a device that the sender's homeserver does not list",
        ),
        ({"content": []}, "the sender's client has not given the bot its key"),
    ]:
        event, key = secret_session(ada, room, "forged")
        send_to_device(ada, bot, "m.room_key", key, lambda payload, change=change: payload.update(change))
        expected[event] = reason
    send_to_device(ada, bot, "m.room_key", secret_session(ada, room, "sound")[1])
    assert await bot.sync() == ["hello", "sound"]
    assert bot.unread() == expected


async def test_what_never_opens_is_explained_and_stops_nothing(bot, ada, room):
    original = bot.raw(room, ada.say(room, "approve it"))["content"]
    moved, key = secret_session(ada, room, "moved", meant_for="!elsewhere:localhost")
    send_to_device(ada, bot, "m.room_key", key)
    withheld, key = secret_session(ada, room, "withheld")
    notice = {"code": "m.unverified", "room_id": room, "session_id": key["session_id"]}
    for kind, content in [
        ("m.room_key.withheld", notice),
        ("m.room_key.withheld", {}),
        (ENCRYPTED, {"algorithm": 1}),
    ]:
        ada.call("PUT", f"sendToDevice/{kind}/{secrets.token_hex()}", {"messages": {bot.id: {"*": content}}})
    expected = {
        moved: "it was encrypted for another room",
        withheld: "the sender's client gives keys only to verified devices; see `troupe doctor`",
        post_raw(ada, room, original): "it is a replay of an earlier message",
        post_raw(ada, room, original | {"ciphertext": "AAAA"}): "its ciphertext is damaged",
        post_raw(ada, room, original | {"session_id": [1]}): "its ciphertext is damaged",
        post_raw(ada, room, original | {"algorithm": "rot13"}): "it is encrypted with an unknown algorithm",
    }
    ada.say(room, "after")
    assert await bot.sync() == ["approve it", "after"]
    await bot.start()
    expected[post_raw(ada, room, original)] = "it is a replay of an earlier message"
    assert await bot.sync() == []
    assert bot.unread() == expected


async def test_only_the_latest_messages_wait(bot, ada, room, monkeypatch):
    monkeypatch.setattr("hermes_troupe.platforms.matrix.encryption.waiting.MAX_WAITING", 3)
    events = [secret_session(ada, room, "flood")[0] for _ in range(5)]
    await bot.sync()
    assert set(bot.unread()) == set(events[2:])


async def test_a_clear_takes_the_keys_to_the_past_and_leaves_the_room_readable(bot, ada, room):
    first, second = (bot.raw(room, ada.say(room, text)) for text in ("one", "two"))
    await bot.sync(only_keys(await bot.fetch_sync()))
    for event, text in [(second, "two"), (first, "one"), (second, "two")]:
        assert (await bot.encryption.decrypt_fetched(room, event))["content"]["body"] == text
    secret_session(ada, room, "waiting")
    await bot.sync()
    bot.clear(room)
    assert bot.unread() == {}
    for event in (first, second):
        with pytest.raises(Unavailable, match="was cleared"):
            await bot.encryption.decrypt_fetched(room, event)
    assert bot.raw(room, ada.say(room, "three"))["content"]["session_id"] == first["content"]["session_id"]
    assert await bot.sync() == ["three"]


async def test_only_our_devices_own_keys_are_kept_for_ever(bot, ada, room):
    save, lives = bot.link.save, {}

    async def noting(state, keep_for=None):
        lives.update(
            {"unread" if "unread/" in key else key.split("/")[1]: keep_for for key in state if "/" in key}
        )
        await save(state)

    bot.link.save = noting
    ada.say(room, "hello")
    secret_session(ada, room, "waiting")
    await bot.sync()
    assert lives == {
        "unread": 7 * 86400,
        "read": 30 * 86400,
        "key": 365 * 86400,
        "peer": 365 * 86400,
        "account": None,
    }


async def test_the_session_changes_when_someone_leaves_or_it_wears_out(synapse, bot, ada, room, person):
    sessions = []

    async def rotates():
        sessions.append((await bot.say(room, f"post {len(sessions)}"))["session_id"])
        await reads(ada, room, f"post {len(sessions) - 1}")
        return sessions[-1] not in sessions[:-1]

    await rotates()
    ben = person("Ben")
    ada.invite(room, ben.id)
    assert not await rotates()
    ben.join(room)
    await reads(ben, room, "post 1")
    assert "post 0" not in [event.body for event in ben.events(room)]
    ada.call("POST", f"rooms/{room}/kick", {"user_id": ben.id})
    assert await rotates()

    with Person(synapse, synapse.log_in(ada.account)) as phone:
        assert not await rotates()
        await reads(phone, room, "post 3")
    phone.call("POST", "logout")
    assert await rotates()

    bot.link.clock = lambda: time.time() + 7 * 86400
    assert await rotates()
    ada.call(
        "PUT",
        f"rooms/{room}/state/m.room.encryption/",
        {"algorithm": "m.megolm.v1.aes-sha2", "rotation_period_msgs": 2},
    )
    assert [await rotates(), await rotates()] == [False, True]


async def test_keys_with_a_bad_signature_get_nothing(synapse, bot, ada, room):
    call = bot.api.call
    other = vodozemac.Account().curve25519_key.to_base64()

    def swap_device_key(answer):
        answer["device_keys"][ada.id][ada.account.device]["keys"][f"curve25519:{ada.account.device}"] = other

    def swap_one_time_key(answer):
        for key in answer["one_time_keys"][ada.id][ada.account.device].values():
            key["key"] = other

    for where, swap in [("keys/query", swap_device_key), ("keys/claim", swap_one_time_key)]:
        paths = []

        async def altered(method, asked, body=None, where=where, swap=swap, paths=paths):
            paths.append(asked)
            answer = await call(method, asked, body)
            if asked == where:
                swap(answer)
            return answer

        bot.api.call = altered
        await bot.say(room, "hello")
        assert where in paths
        assert not [asked for asked in paths if asked.startswith(f"sendToDevice/{ENCRYPTED}")]
    assert f"no device of {ada.id}" in bot.link.warnings[f"unreached {room}"]
    bot.api.call = call
    await bot.say(room, "at last")
    await reads(ada, room, "at last")
    assert f"unreached {room}" not in bot.link.warnings


async def test_the_fallback_key_serves_when_one_time_keys_run_out(bot, ada, room):
    wanted = {"one_time_keys": {bot.id: {bot.device: "signed_curve25519"}}}
    for _ in range(bot.one_time_keys()):
        ada.call("POST", "keys/claim", wanted)
    ada.say(room, "by the fallback key")
    assert (await bot.fetch_sync())["device_unused_fallback_key_types"] == []
    assert await bot.sync() == ["by the fallback key"]
    assert bot.one_time_keys() == 50
    assert (await bot.fetch_sync())["device_unused_fallback_key_types"] == ["signed_curve25519"]


async def test_a_broken_channel_is_replaced(bot, ada, room):
    ada.say(room, "one")
    await bot.sync()
    await bot.say(room, "two")
    await reads(ada, room, "two")
    bot.link.state = {key: value for key, value in bot.link.state.items() if "/peer/" not in key}
    await bot.start()

    def sessions():
        device = ada.client.olm.device_store[bot.id][bot.device]
        return len(ada.client.olm.session_store[device.curve25519])

    ada.client.invalidate_outbound_session(room)
    ada.say(room, "on the broken channel")
    assert "on the broken channel" not in await bot.sync()
    await until(lambda: sessions() == 2)
    ada.client.invalidate_outbound_session(room)
    ada.say(room, "on the new one")
    assert "on the new one" in await bot.sync()


async def test_after_a_restore_no_ratchet_is_used_twice(bot, ada, room, person):
    await bot.say(room, "before")
    backup = {key: value for key, value in bot.link.state.items() if key != "cursor"}
    await bot.start()
    await bot.say(room, "after the backup")
    await reads(ada, room, "after the backup")
    for _ in range(50):
        ada.call("POST", "keys/claim", {"one_time_keys": {bot.id: {bot.device: "signed_curve25519"}}})
    await bot.sync()

    bot.link.state = backup
    await bot.start()
    await bot.say(room, "restored")
    await reads(ada, room, "restored")
    ben = person("Ben")
    ada.invite(room, ben.id)
    ben.join(room)
    ben.say(room, "new here")
    assert "new here" in await bot.sync()


async def test_another_clients_device_is_left_alone(bots, ada):
    room = ada.create_room()
    bot = bots(ada.account)
    before = bot.published()
    await bot.start()
    assert "has the keys of another client" in bot.link.warnings["encryption"]
    with pytest.raises(CannotEncrypt, match="Sign the bot in again"):
        await bot.say(room, "hello")
    assert bot.published() == before
    assert "another client" in (await Encryption(bot.api, bot.link, {}).check())[0].what
    with pytest.raises(NeedsOperator, match="required"):
        await bots(ada.account, MATRIX_E2EE_MODE="required").start()


async def test_without_the_extra_it_says_what_to_install(bots, ada, monkeypatch):
    monkeypatch.setattr("hermes_troupe.platforms.matrix.encryption.find_spec", lambda name: None)
    bot = await bots().start()
    room = ada.create_room(invite=[bot.id])
    bot.call("POST", f"rooms/{room}/join")
    event = ada.say(room, "hello")
    assert await bot.sync() == []
    assert "pip install 'hermes-troupe[matrix]'" in bot.unread()[event]
    assert "hermes-troupe[matrix]" in (await bot.encryption.check())[0].what
    with pytest.raises(CannotEncrypt, match=r"hermes-troupe\[matrix\]"):
        await bot.say(room, "hello")


async def test_a_new_identity_is_handed_over_and_signs_the_next_device(synapse, bots, tmp_path):
    bot, file = await bots().start(), tmp_path / "recovery"
    assert await bot.is_signed()
    assert "MATRIX_RECOVERY_KEY_OUTPUT_FILE" in bot.link.warnings["cross-signing"]
    identity = bot.published()["master_keys"]

    file.write_text("precious")
    bot.env["MATRIX_RECOVERY_KEY_OUTPUT_FILE"] = str(file)
    await bot.start()
    assert (file.read_text(), "cannot be written" in bot.link.warnings["cross-signing"]) == ("precious", True)
    file.unlink()
    await bot.start()
    key = file.read_text()
    assert file.stat().st_mode & 0o777 == 0o600
    bot.env = {"MATRIX_RECOVERY_KEY": key}
    await bot.start()
    assert bot.link.warnings == {}
    assert not [name for name in bot.link.state if "/identity/" in name]

    second = bots(synapse.log_in(bot.account))
    for written, why in [
        ("", "MATRIX_RECOVERY_KEY is not set"),
        (key[:20], "is mistyped"),
        (secret_storage.write_recovery_key(bytes(32)), "not this account's current recovery key"),
    ]:
        second.env = {"MATRIX_RECOVERY_KEY": written}
        await second.start()
        (finding,) = await second.encryption.check()
        assert (finding.level, why in finding.what) == ("warning", True)
        assert why in second.link.warnings["cross-signing"]
        assert not await second.is_signed()
    second.env = {"MATRIX_RECOVERY_KEY": key}
    await second.start()
    assert (await second.is_signed(), second.link.warnings) == (True, {})
    assert second.published()["master_keys"] == identity


async def test_a_first_start_can_be_cut_off_after_any_change(bots):
    for cut in range(20):
        bot, changes = bots(), iter(range(100))
        call = bot.api.call

        async def cut_off(method, where, body=None, call=call, changes=changes, cut=cut):
            answer = await call(method, where, body)
            if method != "GET" and where != "keys/query" and next(changes) == cut:
                raise Outage("no answer")
            return answer

        bot.api.call = cut_off
        try:
            await bot.start()
            break
        except Outage:
            bot.api.call = call
        await bot.start()
        assert (await bot.is_signed(), bot.one_time_keys()) == (True, 50)
    assert 8 <= cut < 19


async def test_an_identity_made_by_mautrix_signs_our_device(bots):
    vectors = json.loads((Path(__file__).parent / "mautrix-vectors.json").read_text())
    bot = bots(MATRIX_RECOVERY_KEY=vectors["recovery_key"])
    for kind, content in vectors["account_data"].items():
        bot.call("PUT", path("user", bot.id, "account_data", kind), content)
    master = Ed25519PrivateKey.from_private_bytes(base64.b64decode(vectors["seeds"]["master"] + "="))
    keys = {}
    for usage, public in vectors["public"].items():
        key = {"keys": {f"ed25519:{public}": public}, "usage": [usage], "user_id": bot.id}
        signature = b64(master.sign(json.dumps(key, separators=(",", ":")).encode()))
        keys[f"{usage}_key"] = key | {
            "signatures": {bot.id: {f"ed25519:{vectors['public']['master']}": signature}}
        }
    bot.call("POST", "keys/device_signing/upload", keys)
    await bot.start()
    # Synapse keeps a signature only if it verifies.
    signatures = bot.published()["device_keys"][bot.id][bot.device]["signatures"][bot.id]
    assert f"ed25519:{vectors['public']['self_signing']}" in signatures
    assert bot.link.warnings == {}
