"""Whether a message is meant for us, and the rule that says so. Pure."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from ...platforms.port import Message, Person
from ..model.chat import MAX_MESSAGE_CHARS
from ..model.settings import ChatSettings
from ..model.slash import calls_us, is_tag_command

MAX_WAITING_QUESTIONS = 20
MAX_BOT_TURNS = 10
# An exchange among bots that has paused this long is over, and the count starts again.
BOT_EXCHANGE_SECONDS = 3600
_STOP = re.compile(
    r"(?:please|pls|请|請|麻烦)?\W*(?:stop|cancel|停止?|停下来?|取消)\W*(?:please|pls|吧|一下)?\W*"
)
_GREETING = "(?:thanks|thank you|thx|ty|cheers|hi|hey|sorry|ok|agreed|good catch|谢谢|多谢|感谢|辛苦了?)"
_MAX_ADDRESS_CHARS = 80


class Rule(NamedTuple):
    meaning: str
    setting: str = ""


TRIGGERS = {
    "mention": Rule("it mentioned the bot"),
    "dm": Rule("it was a direct message"),
    "prefix": Rule("it began with an activation prefix", "triggers.prefixes"),
    "tag": Rule("it was a /tag command"),
    "reply": Rule("it replied to the bot", "triggers.reply"),
    "everyone": Rule("it mentioned everyone", "triggers.everyone"),
}
RULES = TRIGGERS | {
    "not_addressed": Rule("it did not address the bot, so it was kept as context only", "triggers"),
    "not_enabled": Rule(
        "the chat is not enabled, and Hermes was not to have it either", "enabled_chats (or dms)"
    ),
    "to_hermes": Rule(
        "the chat is not enabled, so it went to Hermes, which answers only people on its own allowlists",
        "enabled_chats (or dms)",
    ),
    "disabled": Rule("an admin disabled the chat; `/tag admin enable` turns it back on"),
    "observe": Rule("the chat is only observed", "mode"),
    "bot": Rule("its author is a bot", "triggers.bots"),
    "guest": Rule("its author is a guest from another organisation", "triggers.guests"),
    "sender": Rule("its author is not among the allowed senders", "triggers.senders"),
    "too_old": Rule("it arrived too late, so it was kept as context only", "max_answer_age_seconds"),
    "before_clear": Rule("it is dated before the chat's latest clear, or the latest restore"),
    "too_long": Rule(f"it is longer than {MAX_MESSAGE_CHARS:,} characters"),
    "bot_exchange": Rule(f"bots had taken {MAX_BOT_TURNS} turns with no person speaking"),
    "busy": Rule(f"{MAX_WAITING_QUESTIONS} questions were already waiting in the chat"),
    "withdrawn": Rule("it was deleted before its turn"),
    "for_another": Rule("it followed the bot's post, but was meant for another person", "triggers.reply"),
    "command": Rule("it was a command"),
    "clarified": Rule("it answered the agent's question"),
    "dropped": Rule("an operator dropped it from quarantine"),
}


def trigger_of(message: Message, settings: ChatSettings) -> str | None:
    triggers = settings.triggers
    if message.mentions_us:
        return "mention"
    if message.direct:
        return "dm"
    if triggers.prefixes and _prefix_of(message, settings):
        return "prefix"
    if calls_us(message.text) and message.author.kind != "bot":
        return "tag"
    if message.replies_to_us and triggers.reply:
        return "reply"
    if message.mentions_everyone and triggers.everyone:
        return "everyone"
    return None


def objection_to(person: Person, text: str, settings: ChatSettings) -> str | None:
    """The rule by which this person can start nothing, if any."""
    if settings.mode == "observe":
        # What is only observed is stored all the same, so it must be able to go.
        return None if settings.is_admin(person) and is_tag_command(text, "admin clear") else "observe"
    return settings.bars(person)


def rule_for(message: Message, settings: ChatSettings, now: float) -> str:
    """`now` is by the service's clock."""
    trigger = trigger_of(message, settings)
    if trigger is None or message.author.kind == "self":
        return "not_addressed"
    too_old = settings.max_answer_age_seconds and now - message.at > settings.max_answer_age_seconds
    objection = objection_to(message.author, without_prefix(message, settings).text, settings)
    return objection or ("too_old" if too_old else trigger)


def says_stop(text: str) -> bool:
    return len(text) < 100 and bool(_STOP.fullmatch(re.sub(r"@[^@]{0,80}\(you\)", "", text).strip().lower()))


def is_for_another(message: Message, names: Iterable[str]) -> bool:
    """Whether it speaks to one of these people, as in "thanks Ben" or "Ben, can you?", and not of them."""
    text = message.text.strip().lower()
    calls = {way for name in map(str.lower, names) for way in (name, name.partition(" ")[0]) if way}
    calls |= {f"@{person.id}".lower() for person in message.mentions}
    start, end = text[:_MAX_ADDRESS_CHARS], text[-_MAX_ADDRESS_CHARS:]
    for call in (call for call in calls if call in start or call in end):
        name = rf"@?{re.escape(call)}(?![a-z0-9'’])"
        opening = rf"{_GREETING}\W*{name}|{name}\s*(?:[,:，：!！]|$|你)|(?=@){name}"
        if re.match(opening, start) or re.search(rf"(?:[,，]|\b{_GREETING})\s*{name}\W*$", end):
            return True
    return False


def without_prefix(message: Message, settings: ChatSettings) -> Message:
    prefix = _prefix_of(message, settings)
    # As a prefix, "/tag" must stay a command.
    if not prefix or prefix.lower() == "/tag":
        return message
    return replace(message, text=message.text.lstrip()[len(prefix) :].lstrip(" \t\n,:，："))


def _prefix_of(message: Message, settings: ChatSettings) -> str | None:
    text = message.text.lstrip()
    for prefix in settings.triggers.prefixes:
        head, following = text[: len(prefix)], text[len(prefix) : len(prefix) + 1]
        # "bot" must not match "both", while Chinese and Japanese run on without a space.
        splits_a_word = all(side.isascii() and side.isalnum() for side in (prefix[-1], following))
        if head.lower() == prefix.lower() and not splits_a_word:
            return prefix
    return None
