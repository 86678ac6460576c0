"""Seeded fuzzing: a parser gives a sound result or its own error, whatever comes.

Feishu's frames and Slack's and DingTalk's events are fuzzed beside their other tests.
"""

import base64
import hashlib
import io
import json
import random
from collections import Counter
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from hermes_troupe.actors.model import schedule, timing
from hermes_troupe.actors.store.records import decode, encode
from hermes_troupe.crypto import streams
from hermes_troupe.crypto.keys import Key, Unreadable
from hermes_troupe.platforms.atalk import envelopes as atalk
from hermes_troupe.platforms.atalk.wire import Identity, Rejected
from hermes_troupe.platforms.chips import wire as chips
from hermes_troupe.platforms.feishu import envelopes as feishu
from hermes_troupe.platforms.feishu import wire as feishu_wire
from hermes_troupe.platforms.feishu.settings import WebhookSettings
from hermes_troupe.platforms.kit.mcp import wire as mcp
from hermes_troupe.platforms.line import wire as line
from hermes_troupe.platforms.port import Outage
from support.fuzzing import mangled, reshaped, retyped
from support.world import MONDAY_NOON

ROUNDS = 1500
ID = "00000000-0000-4000-8000-000000000001"
VECTORS = json.loads((Path(__file__).parents[1] / "atalk" / "vectors.json").read_bytes())
BOT, OWNER = (Identity.parse(VECTORS["identities"][name]) for name in ("bot", "owner"))


def fuzz(attempt, refusal, rounds=ROUNDS):
    """Returns how many attempts were accepted. Some must be refused, or the input was too tame."""
    outcomes = Counter()
    for seed in range(rounds):
        try:
            attempt(random.Random(seed))
            outcomes["accepted"] += 1
        except refusal:
            outcomes["refused"] += 1
        except Exception as error:
            error.add_note(f"with random.Random({seed})")
            raise
    assert outcomes["refused"]
    return outcomes["accepted"]


def assert_storable(event):
    decode(type(event), encode(event))
    assert 0 <= getattr(event, "at", 0) < 1e11


@pytest.mark.parametrize("size", [0, 100, streams.CHUNK_BYTES, 2 * streams.CHUNK_BYTES + 1])
def test_a_sealed_file_opens_whole_or_not_at_all(size):
    data, out = random.Random(size).randbytes(size), io.BytesIO()
    sealer = streams.Encryptor(bytes(32), out)
    sealer.write(data)
    sealer.finish()

    def attempt(dice):
        damaged, opened = mangled(dice, out.getvalue()), b""
        for chunk in streams.decrypt_chunks(bytes(32), io.BytesIO(damaged)):
            opened += chunk
            assert data.startswith(opened)
        assert damaged == out.getvalue()

    fuzz(attempt, Unreadable, 400)


def test_a_sealed_row_opens_only_as_it_was_written():
    key = Key(bytes(32))
    sealed = key.encrypt(b"some words", "row 1")

    def attempt(dice):
        key.decrypt(damaged := mangled(dice, sealed), "row 1")
        assert damaged == sealed

    fuzz(attempt, Unreadable)


def test_an_atalk_envelope_gives_what_was_sealed_or_is_rejected():
    direct = atalk.seal_direct(OWNER, BOT.peer, ID, ID, "hello", MONDAY_NOON)
    header = {"envelopeId": ID, "workroomId": ID, "keyEpoch": 1}
    group = atalk.seal_group(OWNER, [BOT.peer, OWNER.peer], header, {"kind": "message"}, MONDAY_NOON)

    def attempt(dice):
        if dice.random() < 0.5:
            assert atalk.open_direct(reshaped(dice, direct), OWNER.peer, BOT) == "hello"
        else:
            assert atalk.open_group(reshaped(dice, group), OWNER.peer, BOT) == {"kind": "message"}

    assert fuzz(attempt, Rejected)


def test_a_feishu_webhook_request_needs_its_token_whatever_its_shape():
    keys, iv = WebhookSettings("127.0.0.1", 0, "/", "key", "token"), bytes(16)

    def attempt(dice):
        envelope = reshaped(dice, {"header": {"token": "token"}, "event": {"n": 1}})
        plain = dice.choice((bytes, lambda data: mangled(dice, data)))(json.dumps(envelope).encode())
        plain += bytes([16 - len(plain) % 16]) * (16 - len(plain) % 16)
        cipher = Cipher(algorithms.AES(hashlib.sha256(b"key").digest()), modes.CBC(iv)).encryptor()
        body = json.dumps({"encrypt": base64.b64encode(iv + cipher.update(plain)).decode()}).encode()
        body = dice.choice((body, body, mangled(dice, body)))
        stamp = dice.choice(("1000", "1000", retyped(dice, "1000")))
        signature = hashlib.sha256(f"{stamp}key".encode(errors="replace") + body).hexdigest()
        headers = {"x-lark-request-timestamp": stamp, "x-lark-signature": signature}
        assert feishu.open_request(body, headers, keys, 1000)["header"]["token"] == "token"

    assert fuzz(attempt, feishu.Untrusted)


def test_a_feishu_event_is_malformed_or_can_be_stored():
    row = [{"tag": "at", "user_id": "@_user_1"}, {"tag": "a", "text": "see", "href": "https://example.com"}]
    contents = {
        "text": {"text": "@_user_1 hello"},
        "post": {"title": "news", "content": [row, [{"tag": "img", "image_key": "img_1"}]]},
        "file": {"file_key": "file_1", "file_name": "notes.txt"},
        "interactive": {"title": "card", "elements": [row]},
    }
    message = {"message_id": "om_1", "chat_id": "oc_1", "chat_type": "group", "create_time": "1500"}
    message |= {
        "parent_id": "om_0",
        "mentions": [{"key": "@_user_1", "id": {"open_id": "ou_b"}, "name": "B"}],
    }
    sender = {"sender_id": {"open_id": "ou_ada", "user_id": "ada1"}, "sender_type": "user"}

    def attempt(dice):
        kind, content = dice.choice(list(contents.items()))
        inside = dice.random() < 0.5
        fields = {"message_type": kind, "content": json.dumps(reshaped(dice, content) if inside else content)}
        event = {"message": message | fields, "sender": sender}
        envelope = {"event": event if inside else reshaped(dice, event)}
        assert_storable(feishu_wire.parse("im.message.receive_v1", envelope, feishu_wire.Identity("a", "b")))

    assert fuzz(attempt, feishu_wire.MALFORMED, 3 * ROUNDS)


def test_a_line_event_is_malformed_or_can_be_stored():
    said = {"chat_id": "line:c1", "id": "line:1", "timestamp": 1500, "sender": {"id": "line:u1"}}
    event = {"type": "message", "message": said | {"content": {"type": "text", "text": "@Bot 🙂 hello"}}}
    mention = {"MENTIONEES": [{"S": "0", "E": "4", "M": "u2"}]}
    raw = {"toType": 1, "to": "r1", "contentMetadata": {"MENTION": mention, "FILE_SIZE": "9"}}

    def attempt(dice):
        inside = dice.random() < 0.5
        try:
            entry = line.entry(event if inside else reshaped(dice, event))
            native = line.native(json.dumps(reshaped(dice, raw) if inside else raw), "live")
        except mcp.MALFORMED:
            raise Outage("skipped") from None
        if message := line.message(entry, native, "line:us"):
            assert_storable(message)

    assert fuzz(attempt, Outage, 3 * ROUNDS)


def test_an_mcp_stream_gives_its_events_however_it_is_laid_out():
    for seed in range(ROUNDS):
        dice = random.Random(seed)
        sent = [{"id": id_, "result": retyped(dice, "a\u2028b\nc")} for id_ in range(dice.randrange(4))]
        lines = []
        for each in sent:
            text = json.dumps(each, indent=dice.choice((None, 1)), ensure_ascii=dice.random() < 0.5)
            lines += dice.sample([": ping", "event: message", "id: 7", "retry: 10", ""], dice.randrange(3))
            lines += [*(dice.choice(("data:", "data: ")) + part for part in text.split("\n")), ""]
        ending = dice.choice(("\n", "\r\n", "\r"))
        stream = "".join(each + ending for each in lines).encode(errors="surrogatepass")
        assert list(map(mcp.decode, mcp.events(stream))) == sent, seed


def test_a_damaged_mcp_answer_is_an_outage_and_no_crash():
    answer = {"jsonrpc": "2.0", "id": 1, "result": {"content": [{"type": "text", "text": '{"a": [1]}'}]}}

    def attempt(dice):
        stream = b"data: " + json.dumps(reshaped(dice, answer)).encode() + b"\n\n"
        for data in mcp.events(dice.choice((stream, mangled(dice, stream)))):
            if (received := mcp.decode(data)) and mcp.answered_id(received) == 1:
                assert isinstance(mcp.tool_output("tool", mcp.result_of("tools/call", received)), dict)

    assert fuzz(attempt, Outage, 3 * ROUNDS)


def test_a_chips_event_is_refused_or_parsed():
    person = {"id": "p1", "kind": "human", "name": "Ada"}
    event = {"id": "e1", "ts": "2026-03-02T12:00:00Z", "space_id": "s1", "actor": person, "from": person}
    event |= {"message_id": "m1", "text": "hello", "attachments": [{"attachment_id": "a1", "byte_size": 3}]}

    def attempt(dice):
        frame = json.dumps(reshaped(dice, event)).encode()
        decoded = chips.decode(dice.choice((frame, mangled(dice, frame))))
        parsed = dice.choice(list(chips.EVENTS.values())).model_validate(decoded)
        assert parsed.id == decoded["id"]
        assert not any("\ud800" <= letter <= "\udfff" for letter in getattr(parsed, "text", ""))

    assert fuzz(attempt, ValueError, 3 * ROUNDS)


def test_a_schedule_is_refused_or_keeps_running_forward():
    examples = (
        *("0 9 * * 1-5 Asia/Shanghai", "*/15 2 29 2 * Europe/Berlin", "30 2 L * * America/New_York"),
        *("0 0 * * mon#2 UTC", "daily 09:00 Australia/Lord_Howe", "weekly-fri-17:30 UTC", "every 90m UTC"),
        *("2h Asia/Kolkata", "2026-03-29 02:30 Europe/Berlin"),
    )

    def attempt(dice):
        when, zone, description = schedule.parse(
            f"{retyped(dice, dice.choice(examples))} sum up", MONDAY_NOON
        )
        first = schedule.next_run(when, ZoneInfo(zone.key), MONDAY_NOON)
        assert first > MONDAY_NOON
        assert (schedule.next_run(when, zone, first) or float("inf")) > first
        assert schedule.describe(when)
        assert description.endswith("up")

    assert fuzz(attempt, (schedule.BadSchedule, schedule.BadZone, timing.BadTime), 3 * ROUNDS)
