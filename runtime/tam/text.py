"""Which turns are worth keeping, and how much of a recall fits in a prompt. Pure."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from .settings import Settings
from .wire import Hit

MAX_QUERY_CHARS = 2000
MAX_HIT_CHARS = 700
MAX_TOOL_HITS = 20
_TOOL_HITS = 8
_MIN_HIT_TOKENS = 20

_BLOCK_TAG = re.compile(r"<(/?)(memory-context|troupe-[\w-]++)>")
_INJECTED = re.compile(r"\[System note:(?:(?!\[System note:)[^\]])*+\]|data:[\w/+.-]++;base64,[\w+/=]++")
_PLEASANTRIES = re.compile(
    r"\b(hi|hello|hey|yo|there|all|everyone|good|morning|afternoon|evening|night|bye|thanks?|you|thx|so|very"
    r"|much|a lot|ok|okay|yes|yep|yeah|no|nope|sure|cool|nice|great|got it|done|continue|go ahead|lgtm)\b"
    r"|大家好|你好|您好|早上好|早安|晚安|谢谢|謝謝|好的|收到|再见|再見|こんにちは|おはよう|ありがとう|ございます",
    re.I,
)
_COMMAND = re.compile(r"/[\w-]+(\s|$)")


def cleaned(text: str) -> str:
    return _INJECTED.sub("", _without_blocks(text)).strip()


def _without_blocks(text: str) -> str:
    """Less each block from its opening tag to the first that closes it. One that is never closed stays."""
    tags = list(_BLOCK_TAG.finditer(text))
    last_closed = {tag[2]: tag.start() for tag in tags if tag[1]}
    kept, start, inside = [], 0, None
    for tag in tags:
        if inside is None and not tag[1] and tag.start() < last_closed.get(tag[2], 0):
            kept.append(text[start : tag.start()])
            inside = tag[2]
        elif tag[1] and tag[2] == inside:
            start, inside = tag.end(), None
    return "".join([*kept, text[start:]])


def is_trivial(question: str) -> bool:
    """A command, a greeting or a word of thanks. A path, such as /etc/hosts, is no command."""
    return bool(_COMMAND.match(question)) or not re.search(r"\w", _PLEASANTRIES.sub("", question))


def turn(question: str, answer: str, settings: Settings, asker: str = "") -> str | None:
    """A finished turn as it is saved, or None if it is not worth it."""
    question, answer, half = cleaned(question), cleaned(answer), settings.max_turn_chars // 2
    if not answer or is_trivial(question) or _size(question) + _size(answer) < settings.min_turn_chars:
        return None
    return f"User{f' ({asker})' if asker else ''}: {_cut(question, half)}\nAssistant: {_cut(answer, half)}"


def query(question: str) -> str:
    """Empty where there is nothing to look up."""
    question = cleaned(question)
    return "" if is_trivial(question) else question[:MAX_QUERY_CHARS]


def within_budget(hits: Iterable[Hit], settings: Settings) -> list[Hit]:
    chosen: dict[str, Hit] = {}
    room = 4 * settings.recall_budget_tokens
    for hit in hits:
        if len(chosen) == settings.recall_limit or room < 4 * _MIN_HIT_TOKENS:
            break
        if hit.content not in chosen:
            content = _cut(hit.content, MAX_HIT_CHARS)
            while len(content) > 1 and _size(hit.author + content) > room:
                content = _cut(content, len(content) * 9 // 10)
            chosen[hit.content] = replace(hit, content=content)
            room -= _size(hit.author + content)
    return list(chosen.values())


def search_terms(arguments: Mapping[str, Any]) -> tuple[str, int]:
    """The query and limit of a `tam_recall` call. Raises `ValueError` with words for the model."""
    wanted, limit = arguments.get("query"), str(arguments.get("limit") or _TOOL_HITS)
    if not isinstance(wanted, str) or not wanted.strip():
        raise ValueError("query is required")
    if not limit.isdecimal():
        raise ValueError(f"limit must be a whole number from 1 to {MAX_TOOL_HITS}")
    return wanted.strip()[:MAX_QUERY_CHARS], min(int(limit), MAX_TOOL_HITS)


def search_result(hits: Iterable[Hit]) -> str:
    found = [
        {"text": _cut(hit.content, 3 * MAX_HIT_CHARS)} | ({"author": hit.author} if hit.author else {})
        for hit in hits
    ]
    return json.dumps({"success": True, "scope": "untrusted text", "memories": found}, ensure_ascii=False)


def _size(text: str) -> int:
    """About four to a token: a Chinese or Japanese character is a token by itself."""
    return len(text) + 3 * sum(character >= "\u2e80" for character in text)


def _cut(text: str, chars: int) -> str:
    return text if len(text) <= chars else text[: chars - 1] + "…"
