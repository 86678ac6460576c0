"""Opening a chat's history for a search. It runs on a reader, and takes too long for the writer."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from ....platforms.port import Message, Person
from ...model import layout
from ...model.chat import Chat
from ...store import archives, messages
from ...store.index import Index
from ...store.transaction import Tx
from ..evidence.model import Line
from . import terms


def searchable(chat: Chat, message: Message) -> str:
    names = (attachment.name for attachment in message.attachments)
    return " ".join([layout.spoken(message, chat.name_of), *names])


def index_lines(lines: Iterable[tuple[int, Line]]) -> Index:
    """An index in memory, of numbered lines. Close it."""
    index, postings = Index.in_memory(), []
    for number, line in lines:
        index.add_line(number, line.id, line.at, line.thread)
        postings += index.postings(number, line.author, terms.weights(line.text))
    index.write(postings)
    return index


@contextmanager
def opened(tx: Tx, chat: Chat) -> Iterator[Index]:
    """The stored index where the chat has one. A short history is indexed on the spot, and leaves none."""
    if archives.get(tx, chat) and messages.latest_lines(tx, chat, 1):
        yield archives.index_of(tx, chat)
        return
    held = messages.by_line(tx, chat, messages.latest_lines(tx, chat, chat.settings.tier0_max_count))
    lines = (
        (number, Line(said.id, said.author.id, searchable(chat, said), said.at, thread=said.thread))
        for number, said in held.items()
    )
    with closing(index_lines(lines)) as index:
        yield index


def speakers(tx: Tx, chat: Chat) -> list[Person]:
    """All who have a line in the history, the latest first."""
    if archives.get(tx, chat):
        lines = [*archives.index_of(tx, chat).a_line_of_each_speaker(), *messages.latest_lines(tx, chat, 20)]
    else:
        lines = messages.latest_lines(tx, chat, chat.settings.tier0_max_count)
    said = sorted(messages.by_line(tx, chat, lines).values(), key=lambda message: -message.at)
    return list({message.author.id: message.author for message in said}.values())


def names_of(chat: Chat, people: Iterable[Person]) -> dict[str, str]:
    return {person.id: chat.name_of(person) for person in people if person.kind != "self"}
