"""Commands that only report, and only on the chat that asks."""

from ....platforms.port import Message, Person
from ...history.evidence.reasons import REASONS
from ...memory import recall
from ...model.chat import Chat
from ...model.phrases import catalogue
from ...model.wording import inline
from ...store import approvals, gauges, jobs, ledger, media, memories, messages, outbox, turns
from ...turns.lifecycle import State
from .call import Call

MAX_LISTED = 30

_MAX_EXPLAINED = 20


def reason_text(chat: Chat, code: str) -> str:
    if code in REASONS:
        return REASONS[code][chat.reply_language == "zh"]
    return (
        chat.phrase(f"reason_{code}")
        if code in ("own_file", "posted_the_file", "recent_discussion", "recap", "older")
        else code
    )


def why(call: Call) -> str:
    tx, chat = call.tx, call.chat
    thread = call.event.thread if isinstance(call.event, Message) else None
    given = turns.last_given(tx, chat, thread, call.event.author.id)
    if given is None:
        return chat.phrase("why_none")
    lines = [
        chat.phrase(
            "why",
            scope=chat.phrase(key if (key := f"went_by_{given.scope}") in catalogue() else "went_by_plain"),
            messages=len(given.messages),
            files=len(given.media),
            memories=len(given.memories),
        )
    ]
    for message_id, reason in given.messages[:_MAX_EXPLAINED]:
        message = messages.get(tx, chat, message_id)
        what = (
            f"{inline(chat.name_of(message.author))} {chat.moment(message.at)} {inline(message.text, 60)}"
            if message
            else chat.phrase("gone")
        )
        lines.append(f"- {what}: {reason_text(chat, reason)}")
    if more := len(given.messages[_MAX_EXPLAINED:]):
        lines.append(f"- {chat.phrase('why_more', count=more)}")
    for handle, reason in given.media:
        record = media.by_handle(tx, chat, handle)
        file = record.encrypted.attachment if record else None
        what = inline(file.name or file.kind, 60) if file else chat.phrase("gone")
        lines.append(f"- {what}: {reason_text(chat, reason)}")
    lines += [f"- {chat.phrase('why_memory', id=memory_id)}" for memory_id in given.memories]
    if given.left_out:
        lines.append(f"- {chat.phrase('why_left_out', count=given.left_out)}")
    return "\n".join(lines)


def memory(call: Call) -> str:
    chat, remembered = call.chat, memories.every(call.tx, call.chat)
    if not remembered:
        return chat.phrase("memory_none")
    if call.arguments:
        listed = recall.rank(remembered, recall.searchable, call.arguments)[:MAX_LISTED]
    else:  # Notes first: they are few, and shape every answer.
        listed = sorted(remembered, key=lambda item: (item.kind != "note", -item.at))[:MAX_LISTED]
    lines = [chat.phrase("memory_list", count=len(remembered), shown=len(listed))]
    for item in listed:
        words = " → ".join(inline(text, 100) for text in (item.text, item.answer) if text)
        author = f" {inline(item.author_name)}" if item.author_name else ""
        lines.append(f"- `{item.id}` {call.chat.moment(item.at)}{author}: {words}")
    return "\n".join(lines)


def context(call: Call) -> str:
    chat, readings = call.chat, gauges.by_lane(call.tx, call.chat)
    thread = call.event.thread if isinstance(call.event, Message) else None
    # A thread that our answer opened has no session until someone asks in it.
    gauge = readings.get(thread or "") or readings.get("")
    if gauge is None:
        return chat.phrase("gauge_none")
    if gauge.window:
        lines = [
            chat.phrase(
                "gauge",
                used=gauge.used,
                window=gauge.window,
                share=gauge.used / gauge.window,
                model=inline(gauge.model),
            )
        ]
    else:
        lines = [chat.phrase("gauge_no_window", used=gauge.used, model=inline(gauge.model))]
    lines.append(f"- {chat.phrase('gauge_compactions', count=gauge.compactions)}")
    if gauge.compacts_at:
        lines.append(f"- {chat.phrase('gauge_limit', share=gauge.compacts_at)}")
    if gauge.peak:
        lines.append(f"- {chat.phrase('gauge_peak', peak=gauge.peak)}")
    return "\n".join(lines)


def count(call: Call) -> str:
    tx, chat = call.tx, call.chat
    settings = chat.settings
    history = (
        messages.extent(tx, chat)[0]
        if settings.history_days
        else min(messages.count(tx, chat), settings.tier0_max_count)
    )
    active = sum(job.state == "active" for job in jobs.every(tx, chat).values())
    remembered = memories.count(tx, chat)
    words = chat.phrase("counts", messages=history, memories=remembered, jobs=active)
    # Scripts parse the second form.
    return f"{words} (`tier0={history} tier1={remembered} standing_jobs={active}`)"


def status(call: Call) -> str:
    tx, chat = call.tx, call.chat
    report = chat.phrase(
        "status",
        platform=chat.platform,
        memory=chat.settings.memory,
        counts=count(call),
        running=turns.count(tx, chat, State.STARTED),
        queued=turns.count(tx, chat, State.QUEUED),
        approvals=len(approvals.unsettled(tx, chat)),
        held=sum(post.state == "held" for post in outbox.in_doubt(tx, chat)),
    )
    if not chat.direct:
        report += f"\n- {_ambient(call)}"
    # By their codes, since a warning's text may name other chats.
    keys = (
        f"warning_{code.partition(':')[0]}" for code in call.warnings if not code.endswith("only_mentions")
    )
    what = sorted({chat.phrase(key if key in catalogue() else "warning_other") for key in keys})
    return f"{report}\n- {chat.phrase('status_warnings', what='; '.join(what))}" if what else report


def _ambient(call: Call) -> str:
    """By what has arrived, since a scope or a subscription can look right and deliver nothing."""
    chat = call.chat
    if any(code.endswith("only_mentions") for code in call.warnings):
        return chat.phrase("ambient_withheld")
    latest = messages.recent(call.tx, chat, 200)
    # These may have been fetched for a question.
    cited = {id_ for message in latest if message.mentions_us for id_ in (message.quotes, message.thread)}
    heard = [
        m.at
        for m in latest
        if not (m.mentions_us or m.author.kind == "self" or {m.id, m.thread or m.id} & cited)
    ]
    return (
        chat.phrase("ambient_heard", when=chat.moment(heard[-1])) if heard else chat.phrase("ambient_unseen")
    )


def audit(call: Call) -> str:
    lines = []
    for entry in ledger.entries(call.tx, call.chat, 10):
        fields = {key: entry[key] for key in ("action", "outcome", "requester", "approver") if entry[key]}
        details = " ".join(f"{key}={value}" for key, value in (fields | entry["counts"]).items())
        people = [call.chat.name_of(Person(entry[role])) for role in ("requester", "approver") if entry[role]]
        who = f"{', '.join(map(inline, people))}: " if people else ""
        lines.append(
            f"- {call.chat.moment(entry['at'])} {who}{inline(f'''{entry['event']} {details}''', 300)}"
        )
    return "\n".join(lines) or call.chat.phrase("audit_none")
