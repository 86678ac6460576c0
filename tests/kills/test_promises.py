"""The checks of `make chaos-kills` pass a sound run, and name each way of breaking it."""

from collections import Counter

import pytest
from hermes_troupe.platforms.simulators.base import Posted, Upload
from kills.promises import Record, broken
from kills.snapshot import Snapshot
from kills.traffic import Said

NOTICE = "I was interrupted by a restart after starting 1 tool call(s) for this"
ARCHIVE = Upload("F10006.zip", "application/zip", b"whole")


def turn(id_, message, state="done", effects=0):
    return {"id": id_, "chat": "C", "message": message, "state": state, "starts": 1, "effects": effects}


@pytest.fixture
def record():
    """Chatter, then an answer, an interrupted command, an approved one, a held answer and a file."""
    kinds = ("chatter", "plain", "effect", "approval", "plain", "file")
    said = {n: Said(n, "slack", "C", kind, f"m{n}") for n, kind in enumerate(kinds, 10001)}
    said[10004].verdicts, said[10006].upload = 1, ARCHIVE
    texts = ["A10002", NOTICE, "Approval needed. echo 10004 >>", "W10004", "Ada approved request ab12"]
    posts = [Posted("", "C", text) for text in (*texts, "A10004", "A10006")]
    turns = [
        turn("plain", "m10002"),
        turn("cut", "m10003", "interrupted", effects=1),
        turn("asking", "m10004", effects=1),
        turn("approved", "m10004", effects=1),
        turn("held", "m10005"),
        turn("file", "m10006"),
    ]
    messages = [{"chat": "C", "id": each.id} for each in said.values()]
    return Record(
        said=said,
        owed=list(said.values()),
        lost=[],
        posts=[*posts, Posted("", "C", "", file=ARCHIVE)],
        runs=Counter([10003, 10004]),
        disk=Snapshot({"messages": messages, "turns": turns}),
        outbox=[{"turn": "held", "state": "held"}],
    )


def post(text, chat="C"):
    return lambda record: record.posts.append(Posted("", chat, text))


def test_a_sound_run_passes(record):
    assert broken(record) == []
    assert record.endings == {"answered": 4, "interrupted": 1, "held": 1}


FAULTS = {
    "acknowledged but lost": lambda record: record.lost.append(record.said[10001]),
    "never stored": lambda record: record.disk.tables["messages"].pop(0),
    "never handled": lambda record: record.disk.tables.update(
        inbox=[{"chat": "C", "id": "", "state": "waiting"}]
    ),
    "never indexed": lambda record: record.disk.tables.update(unindexed=[{"chat": "C", "line": 1}]),
    "not erased": lambda record: record.not_erased.append("E10000"),
    "effect ran 2 times": lambda record: record.runs.update([10004]),
    "effect ran unapproved": lambda record: setattr(record.said[10004], "verdicts", 0),
    "answered without its effect": lambda record: record.runs.pop(10004),
    "told that nothing changed": lambda record: record.disk.tables["turns"][1].update(effects=0),
    "posted 2 times": post("A10002"),
    "unasked post: C 'The gateway is back'": post("The gateway is back"),
    "unasked post: D": post("A10002", chat="D"),
    "handled twice": post("Request `ab12` is already approved."),
    "both answered and interrupted": post("A10003"),
    "2 notices for 1": post(NOTICE),
    "0 notices for 1": lambda record: record.posts.pop(1),
    "unanswered (A): slack plain 10002": lambda record: record.posts.pop(0),
    "unanswered (A): slack plain 10005": lambda record: record.outbox.clear(),
    "unanswered (F)": lambda record: record.posts.pop(),
    "unanswered (request)": lambda record: (record.posts.pop(2), setattr(record.said[10004], "verdicts", 0)),
    "cancelled for no reason": post("Request `ab12` (terminal) was cancelled. It did not run."),
    "damaged file": lambda record: setattr(record.posts[-1], "file", Upload(ARCHIVE.name, "", b"who")),
    "undelivered": lambda record: record.outbox.append({"turn": None, "state": "refused"}),
    "0 turns instead of 1": lambda record: record.disk.tables["turns"].pop(0),
    "unasked turn": lambda record: record.disk.tables["turns"].append(turn("extra", "m10001")),
}


@pytest.mark.parametrize("complaint", FAULTS)
def test_each_fault_is_named(record, complaint):
    FAULTS[complaint](record)
    assert complaint in "\n".join(broken(record))
