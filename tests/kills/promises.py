"""The checks, as plain functions of what people said and saw, the effects file and the store."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from kills.snapshot import Snapshot
from kills.traffic import QUESTIONS


@dataclass
class Record:
    said: dict
    # What had to reach the store, and what was missing from it right after a kill though acknowledged.
    owed: list
    lost: list
    posts: list
    # How often each question's command ran.
    runs: Counter
    disk: Snapshot
    # As `troupe outbox` lists it.
    outbox: list
    # An erased person's words that are still stored, or that the model was shown.
    not_erased: list = field(default_factory=list)
    endings: Counter = field(default_factory=Counter)


def broken(record):
    """Each broken promise, in words. Fills in `record.endings`."""
    record.endings.clear()
    not_erased = (f"not erased: {word}" for word in record.not_erased)
    return [*_lost(record), *not_erased, *_effects(record), *_posts(record)]


def _name(said):
    return f"{said.platform} {said.kind} {said.number}"


def _lost(record):
    stored = record.disk.stored_ids()
    yield from (f"acknowledged but lost: {_name(said)}" for said in record.lost)
    yield from (f"never stored: {_name(said)}" for said in record.owed if (said.chat, said.id) not in stored)
    for row in record.disk.in_state("inbox", "waiting", "quarantined"):
        yield f"never handled: {row}"
    for row in record.disk.rows("unindexed"):
        yield f"never indexed: {row}"
    for row in record.disk.in_state("media", "wanted", "failed"):
        yield f"never downloaded: {row}"


def _effects(record):
    for number, runs in record.runs.items():
        said = record.said[number]
        if runs > 1:
            yield f"effect ran {runs} times: {_name(said)}"
        if said.kind == "approval" and not said.verdicts:
            yield f"effect ran unapproved: {_name(said)}"


def _read(post):
    """What kind of post it is, and the question or request that it names."""
    if post.file:
        return "F", re.search(r"F(\d{5})", post.file.name)[1]
    for kind, pattern in {
        "A": r"\bA(\d{5})\s*$",
        "W": r"\bW(\d{5})\s*$",
        "R": r"Reminder: \W?R(\d{5})",
        "progress": r"(?:Still working on it|Finished|ended without an answer)()",
        "draft": r"(?:Running it|Working on it)()",
        "request": r"Approval needed.*echo (\d{5}) ",
        "verdict": r" approved request `?(\w+)",
        "cancelled": r"Request \S+ \S+ was cancelled()",
        "repeat": r"Request \S+ (?:(?:is|was) already approved|was cancelled)()",
        "alert": r"(?:that are held|is held any more|The connection to)()",
        "interrupted": r"I was interrupted by a restart()",
    }.items():
        if found := re.search(pattern, post.text, re.S):
            return kind, found[1]
    return "unasked", ""


def _posts(record):
    seen = Counter()
    for post in record.posts:
        kind, name = _read(post)
        seen[post.chat, kind, name] += 1
        said = record.said[int(name)] if kind in ("A", "W", "F", "R", "request") else None
        if kind == "verdict" and (shown := re.search(r"echo (\d{5}) ", post.text)):
            seen[post.chat, "request", shown[1]] += 1  # It has taken the request's place.
        if kind == "unasked" or (said and said.chat != post.chat):
            yield f"unasked post: {post.chat} {post.text!r}"
        elif kind == "draft":
            yield f"a draft never gave way: {post.chat} {post.text!r}"
        elif post.file and post.file.data != said.upload.data:
            yield f"damaged file: {_name(said)}"
    yield from (f"posted {count} times: {key}" for key, count in seen.items() if count > 1 and key[2])
    repeats = Counter()
    for said in record.said.values():
        repeats[said.chat] += max(said.verdicts - 1, 0)
    for chat, most in repeats.items():
        if seen[chat, "repeat", ""] > most:
            yield f"unasked post: an approval in {chat} was handled twice"
    yield from (
        f"undelivered: {post}" for post in record.outbox if post["state"] != "held" and post.get("chat") != ""
    )
    yield from _endings(record, seen)


def _endings(record, seen):
    """Each turn shows its answer, or says that it was interrupted, or has a post that `troupe outbox` holds.

    LINE and DingTalk tie a notice to no message, so notices are counted by chat.
    """
    turns = defaultdict(list)
    for turn in record.disk.rows("turns"):
        turns[turn["chat"], turn["message"]].append(turn)
    held = Counter(post["turn"] for post in record.outbox if post["state"] == "held")
    fewest, most, lapsed = Counter(), Counter(), Counter()
    owed = {said.number for said in record.owed}
    for said in (said for said in record.said.values() if said.kind in QUESTIONS):
        its_turns = turns.pop((said.chat, said.id), [])
        expected = ["W", "A"][: 1 + bool(said.verdicts)] if said.kind == "approval" else ["A"]
        if len(its_turns) != len(expected) and (its_turns or said.number in owed):
            yield f"{len(its_turns)} turns instead of {len(expected)}: {_name(said)}"
        for kind, turn in zip(expected, its_turns, strict=False):
            # A request that Ada approved was seen, and may have been overwritten since.
            parts = [kind, *["F"] * bool(said.upload), *["request"] * (kind == "W" and not said.verdicts)]
            parts += ["R"] * (
                said.kind == "reminder" and not any(post["state"] == "held" for post in record.outbox)
            )
            missing = [part for part in parts if not seen[said.chat, part, str(said.number)]]
            if turn["state"] == "interrupted":
                ending = "interrupted"
                fewest[said.chat] += not held[turn["id"]]
                most[said.chat] += 1
                lapsed[said.chat] += kind == "A" and said.kind == "approval" and not turn["effects"]
                if kind not in missing:
                    yield f"both answered and interrupted: {_name(said)}"
                if record.runs[said.number] and kind == "A" and not turn["effects"]:
                    yield f"told that nothing changed, though its effect ran: {_name(said)}"
            elif len(missing) > held[turn["id"]]:
                ending = "unanswered"
                yield f"unanswered ({', '.join(missing)}): {_name(said)}, {turn}"
            else:
                ending = (
                    "held" if missing else "answered" if turn["starts"] == 1 else "answered after a rerun"
                )
                if kind == "A" and said.kind in ("effect", "approval") and not record.runs[said.number]:
                    yield f"answered without its effect: {_name(said)}"
            record.endings[ending] += 1
    yield from (f"unasked turn: {extra}" for extra in turns.values())
    for chat in {said.chat for said in record.said.values()}:
        if not fewest[chat] <= (notices := seen[chat, "interrupted", ""]) <= most[chat]:
            yield f"{notices} notices for {most[chat]} interrupted turns in {chat}"
        if seen[chat, "cancelled", ""] > lapsed[chat]:
            yield f"unasked post: a request in {chat} was cancelled for no reason"
