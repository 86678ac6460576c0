"""What we send to Chips, within its limits. Pure."""

import hashlib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from ..port import ApprovalCard, QuestionCard, Spent, Step
from .host import Document, Window

Body = dict[str, Any]
MAX_POST_UNITS = 64_000
MAX_FILES = 8
MAX_FILE_BYTES = 65_536
_MAX_NOT_SHOWN = 64
_MAX_APPROVAL_SECONDS = 604_800
_CROCKFORD = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
# Chips finds mentions in code too, but not after a letter or a digit.
_MENTION = re.compile(r"(?<![a-z0-9])@([a-z0-9_-][a-z0-9_.-]{0,58}[a-z0-9-])", re.I | re.A)
_PERSON = re.compile(rf"usr_[{_CROCKFORD}]{{26}}")
# A hint beside Chips's own reading of a command, and no guard: the gate asks whatever this says.
_FOR_GOOD = re.compile(
    r"(?i)(?<![\w.-])(rm|rmdir|shred|dd|mkfs[.\w]*|truncate|shutdown|reboot|-{0,2}delete|destroy|drop|purge|prune"
    r"|git\s[^;&|\n]{0,200}?\b(push|reset|clean)|(npm|pnpm|yarn)\s+publish)(?![\w.-])"
)
# Each kind of step, with what the agent is said to be doing, and its tools.
_KINDS = {
    ("shell", "Running a command"): ("terminal", "process", "process_manage", "execute_code"),
    ("search", "Searching"): ("web_search", "search_files", "session_search", "tam_recall"),
    ("web", "Reading a page"): ("web_extract",),
    ("file", "Reading a file"): ("read_file", "open_attachment"),
    ("edit", "Changing a file"): ("write_file", "patch"),
    ("image", "Working on an image"): ("vision_analyze", "image_generate"),
    ("memory", "Updating its memory"): ("memory",),
    ("handoff", "Handing work on"): ("delegate_task",),
    ("other", "Asking a question"): ("clarify",),
}


def mint(prefix: str, seed: str) -> str:
    number = int.from_bytes(hashlib.sha256(seed.encode()).digest()[:16])
    return f"{prefix}_{''.join(_CROCKFORD[number >> shift & 31] for shift in range(125, -1, -5))}"


def units(text: str) -> int:
    """Chips measures text in UTF-16."""
    return len(text.encode("utf-16-le", "replace")) // 2


def cut(text: str, limit: int) -> str:
    if units(text) <= limit:
        return text
    return text.encode("utf-16-le", "replace")[: 2 * limit - 2].decode("utf-16-le", "ignore") + "…"


def whole_handle(name: str) -> str:
    return "".join(name.lower().split())


def handles_of(name: str) -> set[str]:
    return {whole_handle(name), *name.lower().split()[:1]}


def handles_for_hand_offs(agents: Collection[str], people: Collection[str]) -> set[str]:
    """Those that reach an agent and no person. As in Chips, a whole name wins over a first word."""
    whole = set(map(whole_handle, agents)) - set(map(whole_handle, people))
    return whole | (set().union(*map(handles_of, agents)) - set().union(*map(handles_of, people)))


def defuse(text: str, names: Iterable[str] | None, spared: Collection[str] = ()) -> str:
    """Break each mention of someone in `names`, but for the `spared` handles; with None, of anyone at all.

    The rest stay whole, since most are code, such as a decorator.
    """
    live = None if names is None else {"all"}.union(*map(handles_of, names))

    def broken(match: re.Match[str]) -> str:
        handle = match[1].lower()
        pings = handle == "all" or (handle not in spared and (live is None or handle in live))
        return f"@\u2060{match[1]}" if pings else match[0]

    return _MENTION.sub(broken, text)


def _kind_of(tool: str) -> tuple[str, str]:
    return next((kind for kind, tools in _KINDS.items() if tool in tools), ("other", f"Using {tool}"))


def started(goal: str) -> Body:
    return {"type": "run.started", "goal": cut(goal.strip() or "(no text)", 4000), "goal_from": "chips"}


def status(tool: str | None) -> Body:
    phase, doing = _kind_of(tool) if tool else ("thinking", "Thinking")
    return {"type": "run.status", "phase": phase, "verb_phrase": cut(f"{doing}…", 200), "pausable": True}


def step(progress: Step, seconds: float | None = None, title: str = "") -> Body:
    kind, doing = _kind_of(progress.tool)
    return {
        "type": "step.log",
        "step_id": progress.id,
        "status": progress.status,
        "title": cut(title or doing, 300),
        "tool": cut(progress.tool, 120),
        "kind": kind,
        **({} if seconds is None else {"duration_ms": max(round(seconds * 1000), 0)}),
    }


def usage(spent: Spent) -> list[Body]:
    model = cut(spent.model, 120)
    tokens = {
        "type": "usage",
        "scope": "step",
        "model": model,
        "input_tokens": spent.input_tokens,
        "output_tokens": spent.output_tokens,
        "cache_read_tokens": spent.cache_read_tokens,
        "cache_write_tokens": spent.cache_write_tokens,
        **({} if spent.usd is None else {"cost": {"usd": spent.usd, "estimated": True}}),
    }
    fill = {
        "type": "context.usage",
        "used_tokens": spent.input_tokens,
        "limit_tokens": spent.window,
        "model": model,
        "compacted": spent.compacted,
    }
    return [tokens, fill] if spent.window else [tokens]


def ending(outcome: str) -> Body:
    if outcome in ("done", "stopped"):
        # The reply is in the room already, and this summary draws no line there.
        return {"type": "run.completed", "summary": "NO_REPLY" if outcome == "done" else "Stopped."}
    error = "The gateway stopped during this run." if outcome == "interrupted" else "The agent failed."
    return {"type": "run.failed", "error": error, "retryable": True}


def approval(approval_id: str, card: ApprovalCard, text: str, owner: str | None, now: float) -> Body:
    kind, _ = _kind_of(card.tool)
    # Without a command to go by, Chips would take a standing yes to `shell.exec` as one for every command.
    action = "shell.exec" if card.command else f"tool.call_{re.sub('[^a-z0-9]', '_', card.tool.lower())}"
    given = {"tool": card.tool, "arguments": card.arguments}
    if card.command:
        given["command"], for_good = card.command, bool(_FOR_GOOD.search(card.command))
    else:
        for_good = kind in ("shell", "edit") or card.tool == "send_message"
    approvers = dict.fromkeys([owner or "owner", *filter(_PERSON.fullmatch, card.approvers)])
    return {
        "type": "approval.request",
        "approval_id": approval_id,
        "action": {"kind": action[:120], "input": given, **({"irreversible": True} if for_good else {})},
        "risk": ["irreversible"] if for_good else [],
        "question": cut(f"Run {card.tool}?", 200),
        "preview": {"format": "markdown", "body": text},
        "expires_in": min(max(round(card.expires_at - now), 1), _MAX_APPROVAL_SECONDS),
        "approvers": list(approvers)[:16],
        "lasts": "once",
    }


def question(ask_id: str, card: QuestionCard) -> Body:
    options = [{"value": str(n), "label": cut(text or "…", 200)} for n, text in enumerate(card.options, 1)]
    prompt = cut(card.question or "?", 2000)
    asked = {"question_id": "1", "prompt": prompt, "options": options, "allow_free_text": True}
    return {"type": "question.ask", "ask_id": ask_id, "questions": [asked]}


def file_name(name: str) -> str:
    """Chips refuses a whole copy if one name in it is a path, as that of a parent folder's AGENTS.md is."""
    return cut(re.sub(r"[/\\]", " > ", name), 255)


def shown(documents: Sequence[Document]) -> list[Document]:
    return [each for each in documents if _fits(each)][:MAX_FILES]


def context(documents: Sequence[Document], shared: Collection[Document], takes_effect: str) -> Body:
    """An agent's page. A file of the harness's `shared` set is only pointed to."""
    files = [
        _row(each) | ({"shared": _shared_id(each)} if each in shared else _contents(each))
        for each in shown(documents)
    ]
    return {"files": files, "not_shown": _not_shown(documents), "read_note": cut(takes_effect, 300)}


def shared_context(documents: Sequence[Document], readers: Mapping[Document, int]) -> Body:
    """The harness's page: the files of the gateway's own profile."""
    files = [
        _row(each) | _contents(each) | {"id": _shared_id(each), "used_by": readers.get(each, 0)}
        for each in shown(documents)
    ]
    note = "The agent of a space opened with + reads these. Any other new agent gets a profile of its own."
    return {"shared": files, "not_shown": _not_shown(documents), "new_agents_note": note}


def _fits(document: Document) -> bool:
    return len(document.text.encode()) <= MAX_FILE_BYTES


def _shared_id(document: Document) -> str:
    return mint("file", document.name)


def _row(document: Document) -> Body:
    return {
        "name": file_name(document.name),
        "title": cut(document.title, 80),
        "role": document.role,
        "about": cut(document.about, 200),
        "editable": True,
    }


def _contents(document: Document) -> Body:
    return {"text": document.text, "hash": document.hash}


def _not_shown(documents: Sequence[Document]) -> list[Body]:
    listed = shown(documents)
    return [
        {"name": file_name(each.name), "reason": "count" if _fits(each) else "too_large"}
        for each in documents
        if each not in listed
    ][:_MAX_NOT_SHOWN]


def window(reading: Window) -> Body:
    body: Body = {
        "used": reading.used,
        "window": reading.size,
        "model": cut(reading.model, 120),
        "as_of": _iso(reading.at),
        "compacts": False,
        "why_not": "Hermes compacts by itself. Send /new to start afresh.",
        "editable": False,
        "why_read_only": "It is compression.threshold in the profile's config.yaml.",
    }
    if reading.compacts_at:
        percent = min(max(round(100 * reading.compacts_at), 1), 99)
        body["limit"] = {"at": percent, "choices": [percent], "may_turn_off": False}
    if last := reading.last_compaction:
        body["last"] = {"at": _iso(last.at), "from": last.before, "to": last.after, "by": "itself"}
    if turn := reading.long_turn:
        body["long_turn"] = {"at": _iso(turn.at), "peak": turn.peak, "folds": turn.compactions}
    return body


def _iso(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds")
