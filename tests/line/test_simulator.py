"""The simulator against a run that was recorded on the real chatmux daemon."""

import json
from pathlib import Path

import httpx
from hermes_troupe.platforms.line import wire
from hermes_troupe.platforms.simulators.base import Posted
from hermes_troupe.platforms.simulators.line import US, LineSimulator

RECORDED = json.loads(Path(__file__).with_name("chatmux-exchanges.json").read_text("utf-8"))
ALICE, GROUP = f"line:u{2:032}", f"line:c{1:032}"
# The connector reads no resource and no history. The push stream and the list of
# tools are tested apart.
UNCOMPARED = {
    "resources_list",
    "chat_info",
    "resource_templates",
    "status_resource_blocked",
    "read_messages",
    "tools_list",
    "push_stream",
}
# Prose, and what differs from run to run.
LOOSE = {"detail", "remaining", "message_id"}


def seven_messages(sim):
    contents = [{"type": "text", "text": text} for text in ("hello", "@Agent status?", "and this one")]
    contents += [{"type": kind} for kind in ("image", "image", "audio")]
    contents.append({"type": "sticker", "sticker_id": "1", "package_id": "2"})
    for number, content in enumerate(contents, 1001):
        chat = ALICE if number == 1001 else GROUP
        sim.store.add(chat, f"line:{number}", ALICE, 1790000000000 + number, content, {}, "live")


def edit_and_unsend(sim):
    sim.store.rewrite(ALICE, "line:1001", "hello again", 1790000005000)
    sim.store.rewrite(GROUP, "line:1003", None, 1790000006000)


def cached(number, **answer):
    folder = f"/home/user/.cache/chatmux/media/line/msg/{GROUP[5:]}"
    answer |= {"path": f"{folder}/{number}.{answer.pop('suffix')}"} if "suffix" in answer else {}
    return lambda sim: sim.media.update({f"line:{number}": answer})


OLD = {"type": "text", "text": "old history"}
# What the adapter did before each exchange.
CAUSES = {
    "events_page_1": seven_messages,
    "events_edit_unsend": edit_and_unsend,
    "events_backfilled_history": lambda sim: sim.store.add(
        ALICE, "line:900", ALICE, 1700000000000, OLD, {}, "backfill"
    ),
    "media_ok": cached(1004, suffix="png", mime="image/png"),
    "media_gone": cached(1005, unavailable="gone"),
    "media_audio_first": cached(1006, suffix="bin", mime="audio/mp4"),
    "media_audio_cached": cached(1006, suffix="bin", mime="application/octet-stream"),
    "send_adapter_down": lambda sim: sim.reject_credentials(True),
    "send_unknown_chat_extra_args": lambda sim: sim.reject_credentials(False),
    "send_rate_limited": lambda sim: [sim.echo(Posted(f"line:{n}", GROUP, "filler")) for n in range(5)],
    "send_adapter_timeout": lambda sim: sim.fail_next_send("timeout after 30000ms"),
    "send_failed_2": lambda sim: sim.fail_next_send("platform refused"),
    "send_failed_3": lambda sim: sim.fail_next_send("platform refused"),
    "session_after_restart": lambda sim: sim.restart(),
}


def comparable(value):
    if isinstance(value, list):
        return list(map(comparable, value))
    if not isinstance(value, dict):
        return value
    if (
        value.get("type") == "text"
        and isinstance(text := value.get("text"), str)
        and text.startswith(("{", "MCP"))
    ):
        return comparable(json.loads(text)) if text.startswith("{") else text.partition(": [")[0]
    is_ours = value.get("success") or value.get("sender", {}) == {"id": US, "display_name": "Agent"}
    loose = LOOSE | ({"id", "timestamp"} if is_ours else set())
    return {
        key: "…" if key in loose else comparable(each)
        for key, each in value.items()
        if key not in ("storage", "uptime_seconds")
    }


def meaning(status, content_type, body):
    message = json.loads(body.removeprefix("event: message\ndata: ") or "null")
    return status, content_type.partition(";")[0], comparable(message)


def test_it_answers_as_the_real_daemon_did():
    defaults = {key: RECORDED["about"]["request_defaults"][key] for key in ("accept", "content-type")}
    with LineSimulator(chats=0) as sim, httpx.Client(headers=defaults, trust_env=False) as client:
        url, sessions, streams, compared = f"{sim.url}/mcp", {}, [], 0
        sim.store.db.execute("UPDATE contacts SET display_name = iif(id = 1, 'Agent', 'Alice')")
        sim.store.chat(GROUP, "Test group")
        sim.store.chat(ALICE, "Alice")
        for exchange in RECORDED["exchanges"]:
            name, request, real = exchange["name"], exchange["request"], exchange["response"]
            sim.call(CAUSES.get(name, id), sim)
            headers = dict(request["headers"])
            if (recorded := headers.get("mcp-session-id", "")).startswith("1"):
                if recorded not in sessions:
                    opened = client.post(url, json=RECORDED["exchanges"][2]["request"]["json"])
                    sessions[recorded] = opened.headers["mcp-session-id"]
                headers["mcp-session-id"] = sessions[recorded]
            built = client.build_request(request["method"], url, headers=headers, json=request.get("json"))
            ours = client.send(built, stream=name == "push_stream")
            streams.append(ours)
            if name not in UNCOMPARED:
                compared += 1
                assert meaning(ours.status_code, ours.headers["content-type"], ours.text) == meaning(
                    real["status"], real["headers"]["content-type"], real["body"]
                ), name
    assert compared == 49


def test_its_tools_and_columns_are_the_real_ones():
    [listing] = [each["response"]["body"] for each in RECORDED["exchanges"] if each["name"] == "tools_list"]
    real = {
        tool["name"]: tool["inputSchema"]
        for tool in json.loads(listing.partition("data: ")[2])["result"]["tools"]
    }
    with LineSimulator() as sim:
        for name, tool in sim.tools.items():
            assert (
                tool.types.items()
                <= {key: each["type"] for key, each in real[name]["properties"].items()}.items()
            )
            assert list(tool.required) == real[name].get("required", [])
        for table, columns in RECORDED["sqlite"]["columns"].items():
            assert {row["name"] for row in sim.store.db.execute(f"PRAGMA table_info({table})")} <= set(
                columns
            )


def test_the_recorded_rows_are_understood():
    mention, reply, old, ours = (
        wire.native(row["raw"], row["source"]) for row in RECORDED["sqlite"]["messages"]
    )
    assert mention == wire.Native(live=True, mentions=(wire.Mention(0, 6, US),))
    assert reply == wire.Native(live=True, quotes="line:1002")
    assert (old, ours) == (wire.Native(), wire.Native(live=True, outgoing=True))
