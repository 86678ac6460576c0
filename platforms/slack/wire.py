"""Slack's payloads as the port's events. A malformed payload raises one of `MALFORMED`."""

from dataclasses import dataclass

from ..kit import commands
from ..kit.media import kind_of
from ..port import (
    Attachment,
    Choice,
    Command,
    Decision,
    Deleted,
    Echo,
    Edited,
    Event,
    Message,
    Person,
)
from .text import Json, full_markup, is_forward, mentioned, mentions_everyone, readable, unread_parts

MALFORMED = (AttributeError, LookupError, RecursionError, TypeError, ValueError)

SYSTEM_USERS = ("USLACKBOT", "USLACK")
POST_EVENT = "troupe_post"
APPROVE, DENY, CHOOSE = "troupe_approve", "troupe_deny", "troupe_choose_"

# Every other subtype is a notice, such as a join or a new topic.
_SAID = (None, "file_share", "thread_broadcast", "me_message", "bot_message")


@dataclass(frozen=True, slots=True)
class Identity:
    """The bot, in one workspace."""

    team: str
    user: str
    bot: str
    name: str = ""
    # On Enterprise Grid, the organisation, all of whose workspaces are ours.
    enterprise: str = ""


def installed_team(payload: Json) -> str:
    """In a shared channel, an event's own `team_id` may be the other organisation's."""
    match payload:
        case (
            {"authorizations": [{"is_enterprise_install": True, "enterprise_id": str(team)}, *_]}
            | {"is_enterprise_install": True, "enterprise": {"id": str(team)}}
            | {"authorizations": [{"team_id": str(team)}, *_]}
            | {"team": {"id": str(team)}}
            | {"team_id": str(team)}
        ):
            return team
    return ""


def parse(kind: str, payload: Json, us: Identity) -> Event | None:
    match kind:
        case "events_api":
            return _event(payload["event"], us, payload.get("is_ext_shared_channel"))
        case "slash_commands":
            chat = _id(payload["channel_id"])
            text = _native(payload["command"], readable(payload.get("text", "")))
            author, route = Person(_id(payload["user_id"])), _id(payload["response_url"])
            return Command(chat, _id(payload["trigger_id"]), author, text, is_direct(chat), route)
        case "interactive" if payload["type"] == "block_actions":
            return _click(payload, us)
    return None


def said(chat: str, item: Json, us: Identity, shared: bool | None = None) -> Message | Echo | None:
    """What an event or an item of the history adds to a chat."""
    if not is_said(item):
        return None
    if is_ours(item, us):
        return Echo(chat, _id(item["ts"]), post) if (post := post_id(item)) else None
    return message(chat, item, us, shared)


def message(chat: str, item: Json, us: Identity, shared: bool | None = None) -> Message:
    """`shared` is whether another organisation is in the chat. The history does not say."""
    markup = full_markup(item)
    author = _author(item, us, shared)
    text = commands.typed(readable(markup, us.user, us.name))
    # A mention inside a forwarded message addresses nobody here.
    addressed = markup if author.kind == "bot" else item.get("text") or ""
    ts, thread = _id(item["ts"]), item.get("thread_ts")
    return Message(
        chat=chat,
        id=ts,
        author=author,
        text=text,
        at=_time(ts),
        direct=is_direct(chat),
        mentions_us=us.user in mentioned(addressed) or _is_tag_command(addressed),
        mentions_everyone=mentions_everyone(addressed),
        replies_to_us=item.get("parent_user_id") == us.user,
        mentions=tuple(Person(who, name) for who, name in mentioned(markup).items() if who != us.user),
        thread=_id(thread) if thread and thread != ts else None,
        attachments=tuple(_attachment(file, us) for file in _files(item)),
        unread=unread_parts(item),
    )


def person(user: Json, us: Identity) -> Person:
    profile = user.get("profile", {})
    name = profile.get("display_name") or profile.get("real_name") or user.get("name", "")
    if user.get("is_bot"):
        return Person(user["id"], name, "self" if user["id"] == us.user else "bot")
    homes = {
        user.get("team_id", us.team),
        user.get("enterprise_id"),
        (user.get("enterprise_user") or {}).get("enterprise_id"),
    }
    return Person(user["id"], name, "member" if homes & {us.team, us.enterprise or us.team} else "guest")


def is_said(item: Json) -> bool:
    return item.get("subtype") in _SAID


def is_direct(chat: str) -> bool:
    return chat.startswith("D")


def is_ours(item: Json, us: Identity) -> bool:
    return item.get("user") == us.user or item.get("bot_id", "") == us.bot


def post_id(item: Json) -> str | None:
    match item:
        case {"metadata": {"event_type": kind, "event_payload": {"post": str(post)}}} if kind == POST_EVENT:
            return post
    return None


def _event(event: Json, us: Identity, shared: bool | None) -> Event | None:
    if event["type"] not in ("message", "app_mention"):
        return None
    chat = _id(event["channel"])
    match event.get("subtype"):
        case "message_deleted":
            return Deleted(chat, _id(event["deleted_ts"]))
        case "message_changed":
            return _change(chat, event, us, shared)
    return said(chat, event, us, shared)


def _change(chat: str, event: Json, us: Identity, shared: bool | None) -> Edited | Deleted | None:
    item = event["message"]
    if item.get("subtype") == "tombstone":  # What is left of a deleted message that has replies.
        return Deleted(chat, _id(item["ts"]))
    new = said(chat, item, us, shared)
    if not isinstance(new, Message):
        return None
    # Link previews and new replies raise this event too.
    if previous := event.get("previous_message"):
        old = message(chat, previous, us, shared)
        if (old.text, old.attachments) == (new.text, new.attachments):
            return None
    return Edited(chat, new, _time(event["ts"]))


def _click(payload: Json, us: Identity) -> Decision | Choice | None:
    action, user = payload["actions"][0], payload["user"]
    name = action["action_id"]
    if name not in (APPROVE, DENY) and not name.startswith(CHOOSE):
        return None
    chat, card = _id(payload["channel"]["id"]), _id(action["block_id"])
    is_guest = user.get("team_id", us.team) != us.team
    author = Person(_id(user["id"]), kind="guest" if is_guest else "member")
    click = f"{author.id}:{action['action_ts']}"
    if name.startswith(CHOOSE):
        return Choice(chat, click, author, card, _id(action["value"]))
    route = payload.get("response_url", "")
    return Decision(chat, click, author, card, name == APPROVE, direct=is_direct(chat), route=route)


def _author(item: Json, us: Identity, shared: bool | None) -> Person:
    if is_ours(item, us):
        return Person(us.user, kind="self")
    if bot := item.get("bot_id"):
        name = item.get("username") or (item.get("bot_profile") or {}).get("name", "")
        return Person(_id(item.get("user") or bot), str(name), "bot", aliases=(_id(bot),))
    user = _id(item["user"])
    if user in SYSTEM_USERS:
        return Person(user, "Slackbot", "bot")
    team = item.get("user_team") or item.get("team") or (item.get("files") or [{}])[0].get("user_team")
    is_guest = (team not in (us.team, us.enterprise) and shared is not False) if team else shared
    return Person(user, kind="guest" if is_guest else "member")


def _is_tag_command(markup: str) -> bool:
    return markup == "!tag" or markup.startswith("!tag ")


def _files(item: Json) -> list[Json]:
    """Its own, and those of the messages that it forwards."""
    holders = [item, *filter(is_forward, item.get("attachments") or ())]
    by_id = {file["id"]: file for holder in holders for file in holder.get("files") or () if _exists(file)}
    return list(by_id.values())


def _exists(file: Json) -> bool:
    return file.get("mode") not in ("tombstone", "hidden_by_limit")


def _attachment(file: Json, us: Identity) -> Attachment:
    name, mime = str(file.get("name") or ""), str(file.get("mimetype") or "")
    kind = kind_of(mime)
    if file.get("subtype") == "slack_audio" or name.startswith("audio_message"):
        kind, mime = "voice", mime.replace("video/", "audio/")  # Slack labels some voice clips as video.
    size = file.get("size")
    # A file from another organisation may come without its address.
    handle = f"{us.team} {download_url(file)}"
    return Attachment(
        _id(file["id"]), kind, name, mime, None if size is None else int(size), handle, _transcript(file)
    )


def _transcript(file: Json) -> str:
    """Slack's own. Of a long clip it sends only the start, and then the sound is transcribed instead."""
    match file.get("transcription"):
        case {"status": "complete", "preview": {"content": str(words), **rest}} if not rest.get("has_more"):
            return words
    return ""


def download_url(file: Json) -> str:
    return file.get("url_private_download") or file.get("url_private") or ""


def _time(ts: str) -> float:
    if not 0 <= (seconds := float(ts)) < 1e11:
        raise ValueError("not a time")
    return seconds


def _id(value: object) -> str:
    if not isinstance(value, str) or not value:
        raise TypeError("an id must be a string")
    return value


def _native(name: str, text: str) -> str:
    """`/hermes` takes any command, or a question."""
    if name != "/hermes":
        return f"{name} {text}".strip()
    return f"/{text}" if commands.starts_with_command(text) else text or "/help"
