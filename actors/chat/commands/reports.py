"""Commands that only report, and only on the chat that asks."""

from ....platforms.port import Message
from ...history.evidence.reasons import REASONS
from ...memory import recall
from ...model.wording import inline, moment
from ...store import approvals, gauges, jobs, ledger, media, memories, messages, outbox, turns
from ...venue import Room
from .call import Call

MAX_LISTED = 30


def reason_text(room: Room, code: str) -> str:
    if code in REASONS:
        return REASONS[code][room.language == "zh"]
    return (
        room.phrase(f"reason_{code}")
        if code in ("own_file", "posted_the_file", "recent_discussion")
        else code
    )


def why(call: Call) -> str:
    tx, room, conversation = call.tx, call.room, call.room.conversation
    thread = call.event.thread if isinstance(call.event, Message) else None
    given = turns.last_given(tx, conversation, thread, call.event.author.id)
    if given is None:
        return room.phrase("why_none")
    lines = [
        room.phrase(
            "why",
            scope=given.scope,
            messages=len(given.messages),
            files=len(given.media),
            memories=len(given.memories),
        )
    ]
    for message_id, reason in given.messages:
        message = messages.get(tx, conversation, message_id)
        what = (
            f"{inline(room.name_of(message.author))} {moment(message.at)} {inline(message.text, 60)}"
            if message
            else room.phrase("gone")
        )
        lines.append(f"- {what}: {reason_text(room, reason)}")
    names = {record.handle: record.encrypted.attachment for record in media.every(tx, conversation)}
    for handle, reason in given.media:
        what = (
            inline(names[handle].name or names[handle].kind, 60) if handle in names else room.phrase("gone")
        )
        lines.append(f"- {what}: {reason_text(room, reason)}")
    lines += [f"- {room.phrase('why_memory', id=memory_id)}" for memory_id in given.memories]
    if given.left_out:
        lines.append(f"- {room.phrase('why_left_out', count=given.left_out)}")
    return "\n".join(lines)


def memory(call: Call) -> str:
    room, remembered = call.room, memories.every(call.tx, call.room.conversation)
    if not remembered:
        return room.phrase("memory_none")
    if call.arguments:
        listed = recall.rank(remembered, recall.searchable, call.arguments)[:MAX_LISTED]
    else:  # Notes first: they are few, and shape every answer.
        listed = sorted(remembered, key=lambda item: (item.kind != "note", -item.at))[:MAX_LISTED]
    lines = [room.phrase("memory_list", count=len(remembered), shown=len(listed))]
    for item in listed:
        words = " → ".join(inline(text, 100) for text in (item.text, item.answer) if text)
        author = f" {inline(item.author_name)}" if item.author_name else ""
        lines.append(f"- `{item.id}` {moment(item.at)}{author}: {words}")
    return "\n".join(lines)


def context(call: Call) -> str:
    room, readings = call.room, gauges.by_lane(call.tx, call.room.conversation)
    thread = call.event.thread if isinstance(call.event, Message) else None
    # A thread that our answer opened has no session until someone asks in it.
    gauge = readings.get(thread or "") or readings.get("")
    if gauge is None:
        return room.phrase("gauge_none")
    if gauge.window:
        lines = [
            room.phrase(
                "gauge",
                used=gauge.used,
                window=gauge.window,
                share=gauge.used / gauge.window,
                model=inline(gauge.model),
            )
        ]
    else:
        lines = [room.phrase("gauge_no_window", used=gauge.used, model=inline(gauge.model))]
    lines.append(f"- {room.phrase('gauge_compactions', count=gauge.compactions)}")
    if gauge.compacts_at:
        lines.append(f"- {room.phrase('gauge_limit', share=gauge.compacts_at)}")
    if gauge.peak:
        lines.append(f"- {room.phrase('gauge_peak', peak=gauge.peak)}")
    return "\n".join(lines)


def count(call: Call) -> str:
    tx, room = call.tx, call.room
    tier0 = min(messages.count(tx, room.conversation), room.settings.tier0_max_count)
    active = sum(job.state == "active" for job in jobs.every(tx, room.conversation).values())
    return f"`tier0={tier0} tier1={memories.count(tx, room.conversation)} standing_jobs={active}`"


def status(call: Call) -> str:
    tx, room, conversation = call.tx, call.room, call.room.conversation
    report = room.phrase(
        "status",
        platform=room.venue.name,
        memory=room.settings.memory,
        counts=count(call),
        running=turns.count(tx, conversation, "started"),
        queued=turns.count(tx, conversation, "queued"),
        approvals=len(approvals.unsettled(tx, conversation)),
        held=sum(post.state == "held" for post in outbox.in_doubt(tx, conversation)),
    )
    # Only the codes: a warning's text may name other chats.
    codes = sorted({code.partition(":")[0] for code in tuple(room.venue.warnings)})
    return (
        f"{report}\n- {room.phrase('status_warnings', codes=', '.join(map(inline, codes)))}"
        if codes
        else report
    )


def audit(call: Call) -> str:
    lines = []
    for entry in ledger.entries(call.tx, call.room.conversation, 10):
        fields = {key: entry[key] for key in ("action", "outcome", "requester", "approver") if entry[key]}
        details = " ".join(f"{key}={value}" for key, value in (fields | entry["counts"]).items())
        lines.append(f"- {moment(entry['at'])} {inline(f'''{entry['event']} {details}''', 300)}")
    return "\n".join(lines) or call.room.phrase("audit_none")
