"""Chat history, read from a Slack export: a zip, or the folder that it unpacks to."""

import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

from ....actors.history.evidence.model import Line, Media
from ....platforms.port import Message, Person
from ....platforms.slack import wire
from .transcripts import Entry, Unreadable, parse_json

MAX_FILE_BYTES = 256 << 20

_DAY = re.compile(r"\d{4}-\d\d-\d\d\.json")
_NOBODY = wire.Identity(team="-", user="-", bot="-")


def is_export(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() == ".zip" or (path.is_file() and zipfile.is_zipfile(path))


def read_export(path: Path, bot: str | None) -> Iterator[Entry]:
    """Each channel in turn, oldest first. A message asks if it mentions `bot`, by default any bot."""
    with _opened(path) as top:
        root = _root(top)
        people = _people(root)
        asked = _asked(people, bot)
        for channel in _channels(root):
            messages = {
                message.id: message for day in _days(channel) for message in _messages(channel, day, people)
            }
            for message in sorted(messages.values(), key=lambda message: message.at):
                yield _entry(message, people, asked)


def read_days(path: Path) -> Generator[list[Message], None, None]:
    """Each channel's messages, a day at a time, under the channel's id and with people's names."""
    with _opened(path) as top:
        root = _root(top)
        people, ids = _people(root), _channel_ids(root)
        for channel in _channels(root):
            chat = ids.get(channel.name, channel.name)
            for day in _days(channel):
                said = list(_messages(channel, day, people))
                yield [
                    replace(each, chat=chat, author=people.get(each.author.id, each.author)) for each in said
                ]


def _channel_ids(root: Traversable) -> dict[str, str]:
    """By folder. A direct chat's folder bears its id."""
    lists = [root / name for name in ("channels.json", "groups.json", "mpims.json")]
    try:
        return {
            each["name"]: each["id"] for file in lists if file.is_file() for each in _objects(file, file.name)
        }
    except wire.MALFORMED:
        raise Unreadable("channels.json, groups.json or mpims.json is not a list of Slack channels") from None


@contextmanager
def _opened(path: Path) -> Iterator[Traversable]:
    if path.is_dir():
        yield path.resolve()  # "." has no name to give its channel
        return
    try:
        # Slack writes names in UTF-8 without always saying so.
        with zipfile.ZipFile(path, metadata_encoding="utf-8") as archive:
            yield zipfile.Path(archive)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeDecodeError) as error:
        raise Unreadable(f"not a readable zip file: {error}") from None


def _folders(folder: Traversable) -> list[Traversable]:
    return sorted((child for child in folder.iterdir() if child.is_dir()), key=lambda child: child.name)


def _days(folder: Traversable) -> list[Traversable]:
    return sorted(
        (child for child in folder.iterdir() if _DAY.fullmatch(child.name)), key=lambda day: day.name
    )


def _channels(root: Traversable) -> list[Traversable]:
    return [root] if _days(root) else [folder for folder in _folders(root) if _days(folder)]


def _root(top: Traversable) -> Traversable:
    """An export that was unpacked and zipped again lies one folder down."""
    for folder in (top, *_folders(top)):
        if _channels(folder):
            return folder
    raise Unreadable("not a Slack export: no channel folder holds a day's messages, such as 2025-01-31.json")


def _objects(file: Traversable, label: str) -> list[Any]:
    with file.open("rb") as stream:
        raw = stream.read(MAX_FILE_BYTES + 1)
    try:
        if len(raw) > MAX_FILE_BYTES:
            raise Unreadable(f"larger than {MAX_FILE_BYTES >> 20} MiB")
        if not isinstance(objects := parse_json(raw), list):
            raise Unreadable("not a JSON list")
    except Unreadable as fault:
        raise Unreadable(f"{label}: {fault}") from None
    return objects


def _people(root: Traversable) -> dict[str, Person]:
    """By id. Namesakes get their id added, because the selector knows people by name alone."""
    file = root / "users.json"
    try:
        users = _objects(file, file.name) if file.is_file() else []
        people = [wire.person(user, _NOBODY) for user in users]
    except wire.MALFORMED:
        raise Unreadable("users.json: not a list of Slack users") from None
    names = Counter(person.name for person in people)
    return {
        person.id: _with_id(person) if names[person.name] > 1 or not person.name else person
        for person in people
    }


def _with_id(person: Person) -> Person:
    return replace(person, name=f"{person.name} {person.id}".strip())


def _asked(people: dict[str, Person], bot: str | None) -> set[str]:
    if bot is None:
        return {person.id for person in people.values() if person.kind == "bot"}
    wanted = bot.removeprefix("@")
    found = {
        one.id for one in people.values() if wanted.casefold() in (one.id.casefold(), one.name.casefold())
    }
    if people and not found:
        raise Unreadable(f"users.json has nobody with the display name or id {wanted!r}")
    return found or {wanted}


def _messages(channel: Traversable, day: Traversable, people: dict[str, Person]) -> Iterator[Message]:
    """Adds to `people` the authors that users.json lacks, as it does those of other organisations."""
    label = f"{channel.name}/{day.name}"
    for number, item in enumerate(_objects(day, label), 1):
        try:
            said = wire.said(channel.name, item, _NOBODY)
            if isinstance(said, Message) and said.author.id not in people and item.get("user_profile"):
                author = wire.person({"id": said.author.id, "profile": item["user_profile"]}, _NOBODY)
                taken = any(person.name == author.name for person in people.values())
                people[author.id] = _with_id(author) if taken else author
        except wire.MALFORMED as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else "a field has the wrong type"
            raise Unreadable(f"{label}: message {number} is not a Slack message: {cause}") from None
        if isinstance(said, Message):
            yield said


def _entry(message: Message, people: dict[str, Person], asked: set[str]) -> Entry:
    def name(person: Person) -> str:
        return people.get(person.id, person).name or person.id

    text = message.text
    for person in sorted(message.mentions, key=lambda person: -len(person.id)):
        text = text.replace(f"@{person.id}", "" if person.id in asked else f"@{name(person)}")
    mentions = tuple(name(person) for person in message.mentions if person.id not in asked)
    media = tuple(
        Media(file.id, "audio" if file.kind == "voice" else file.kind, file.name)
        for file in message.attachments
    )
    line = Line(
        message.id, name(message.author), text.strip(), message.at, mentions, None, message.thread, media
    )
    asks = len(mentions) < len(message.mentions) and message.author.id not in asked
    return Entry(message.chat, line, asks)
