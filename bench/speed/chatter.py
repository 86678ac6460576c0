"""What people say in the benchmark: lines from the selector's scenes, in events as large as real ones."""

import json
import re
from pathlib import Path

from hermes_troupe.platforms.simulators import feishu_chats, feishu_wire, slack_api

from .firehose import frame_id

_SCENES = Path(__file__).parents[2] / "tests" / "evidence" / "scenes"
_SAID = re.compile(r"^[^#=?:\n]+: ([^\[\n<>&@]+)$", re.MULTILINE)
LINES = [
    line for name in ("chatter", "tuning") for line in _SAID.findall((_SCENES / f"{name}.txt").read_text())
]
AUTHORS = {
    "slack": [*slack_api.PEOPLE.values(), *(f"U0MEMBER{n:03}" for n in range(9))],
    "feishu": [*feishu_chats.PEOPLE.values(), *(f"ou_{n:032x}" for n in range(9))],
}


def text(dice):
    return ". ".join(dice.choices(LINES, k=2))


def varied_text(dice):
    """With three words of 50,000, the nth of them 1/n as common, so that an index has rare terms too."""
    rare = (f"w{int(50_000 ** dice.random())}x" for _ in range(3))
    return " ".join([text(dice), *rare])


def message_id(platform, at, dice):
    """Slack's ids rise with time. Feishu's do not, which costs an index more."""
    return f"{at:.6f}" if platform == "slack" else f"om_{dice.getrandbits(128):032x}"


def slack_frame(serial, chat, at, dice):
    said, ts, team = text(dice), message_id("slack", at, dice), slack_api.TEAM
    section = {"type": "rich_text_section", "elements": [{"type": "text", "text": said}]}
    event = {
        "type": "message",
        "user": dice.choice(AUTHORS["slack"]),
        "ts": ts,
        "client_msg_id": f"{dice.getrandbits(144):036x}",
        "text": said,
        "team": team,
        "blocks": [{"type": "rich_text", "block_id": "Xy1zA", "elements": [section]}],
        "channel": chat,
        "event_ts": ts,
        "channel_type": "channel",
    }
    installation = {"enterprise_id": None, "team_id": team, "user_id": slack_api.BOT_USER, "is_bot": True}
    payload = {
        "token": "simulated-verification-0",
        "team_id": team,
        "context_team_id": team,
        "context_enterprise_id": None,
        "api_app_id": "A0TROUPE",
        "event": event,
        "type": "event_callback",
        "event_id": f"Ev{serial:010}",
        "event_time": int(at),
        "authorizations": [installation | {"is_enterprise_install": False}],
        "is_ext_shared_channel": False,
        "event_context": f"4-{dice.getrandbits(400):0100x}",
    }
    envelope = {"envelope_id": frame_id(serial), "payload": payload, "type": "events_api"}
    envelope |= {"accepts_response_payload": False, "retry_attempt": 0, "retry_reason": ""}
    return json.dumps(envelope, separators=(",", ":"))


def feishu_frame(serial, chat, at, dice):
    author, millis, tenant = dice.choice(AUTHORS["feishu"]), str(int(at * 1000)), feishu_chats.TENANT
    message = {
        "chat_id": chat,
        "chat_type": "group",
        "content": json.dumps({"text": text(dice)}, ensure_ascii=False),
        "create_time": millis,
        "message_id": message_id("feishu", at, dice),
        "message_type": "text",
        "update_time": millis,
    }
    ids = {"open_id": author, "union_id": author.replace("ou_", "on_"), "user_id": None}
    sender = {"sender_id": ids, "sender_type": "user", "tenant_key": tenant}
    header = {"event_id": f"{serial:032x}", "token": "", "create_time": millis}
    header |= {"event_type": "im.message.receive_v1", "tenant_key": tenant, "app_id": feishu_chats.APP_ID}
    envelope = {"schema": "2.0", "header": header, "event": {"message": message, "sender": sender}}
    headers = {"type": "event", "message_id": frame_id(serial), "sum": "1", "seq": "0"}
    headers |= {"trace_id": f"{dice.getrandbits(128):032x}"}
    return feishu_wire.frame(1, headers, json.dumps(envelope, separators=(",", ":")).encode(), serial)


FRAMES = {"slack": slack_frame, "feishu": feishu_frame}
