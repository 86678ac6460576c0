"""Reactions as buttons: ✅ and ❌ on an approval, and on a question a digit or an option's own sign."""

from collections.abc import Sequence
from typing import Any

from ..port import ApprovalCard, ChatContent, Choice, Decision, Link, Origin, Person, QuestionCard

KEEP_SECONDS = 30 * 86400.0

_APPROVE, _DENY = "✅", "❌"
_SIGNS = (_APPROVE, _DENY, "💤")
_DIGITS = [f"{digit}\ufe0f\u20e3" for digit in range(1, 10)]


def buttons(card: ApprovalCard | QuestionCard) -> list[str]:
    return [_APPROVE, _DENY] if isinstance(card, ApprovalCard) else _keys(card.options)


def _keys(options: Sequence[str]) -> list[str]:
    signs = [option[:1] for option in options]
    return signs if len(set(signs).intersection(_SIGNS)) == len(signs) else _DIGITS[: len(options)]


def button(key: str) -> str | None:
    """Clients differ on the invisible mark that asks for an emoji's colours."""
    plain = key.replace("\ufe0f", "")
    return next((each for each in (*_SIGNS, *_DIGITS) if each.replace("\ufe0f", "") == plain), None)


class Cards:
    """What each card asks, by its post's id. That is known before it is sent, so no crash can lose it."""

    def __init__(self, link: Link) -> None:
        self._link = link

    async def remember(self, chat: str, post: str, card: ApprovalCard | QuestionCard) -> None:
        options = list(card.options) if isinstance(card, QuestionCard) else None
        value = ChatContent({"id": card.id, "options": options}, Origin(chat))
        await self._link.save({f"card:{post}": value}, KEEP_SECONDS)

    async def pressed(
        self, chat: str, post: str, reaction: str, person: Person, key: str, direct: bool
    ) -> Decision | Choice | None:
        card: Any = (await self._link.load(f"card:{post}")).get(f"card:{post}")
        match card:
            case {"options": None} if key in (_APPROVE, _DENY):
                return Decision(chat, reaction, person, card["id"], key == _APPROVE, direct=direct)
            case {"options": list(options)} if key in _keys(options):
                return Choice(chat, reaction, person, card["id"], options[_keys(options).index(key)])
        return None
