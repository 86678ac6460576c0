"""Chat ids, and the route that is fixed for an answer when its question arrives."""

from typing import Self

from ..port import Target
from .descriptors import Descriptor
from .wire import Handle, Id, Wire, compact, parse_object, stable_id


class Opaque(Wire):
    """What the runtime stores for us as text, and hands back."""

    def __str__(self) -> str:
        return compact(self.dump())

    @classmethod
    def read(cls, text: str) -> Self:
        return cls.parse(parse_object(text))


class Contact(Wire):
    """At least one of the two is known."""

    id: Id | None = None
    handle: Handle | None = None


class DirectRoute(Opaque):
    conversation: Id
    sender: Contact
    # The sender, unless a supervisor's message is to be relayed to the counterparty.
    recipient: Contact
    message: Id | None = None


class TaskRoute(Opaque):
    task: Id
    thread: Id | None = None
    event: Id | None = None
    asker: Id | None = None


class FileHandle(Opaque):
    descriptor: Descriptor
    # For a Task's file: the question that it came with, since reading it needs the mandate.
    question: Target | None = None


def task_chat(task_id: str) -> str:
    return f"task:{task_id}"


def direct_chat(peer_id: str, conversation: str) -> str:
    """Senders choose conversation ids, so the id alone would let a stranger into someone else's chat."""
    return f"dm:{peer_id}:{conversation}"


def peer_of(chat: str) -> str:
    return chat.removeprefix("dm:").partition(":")[0]


def route_of(target: Target) -> DirectRoute | TaskRoute:
    """Standing jobs and notices have no route. `workroom:` and `@handle` are atalk-hermes's chat ids."""
    kind, *ids = (target.chat or (target.person.id if target.person else "")).split(":")
    if kind in ("task", "workroom"):
        if target.route:
            return TaskRoute.read(target.route)
        return TaskRoute.parse(dict(zip(("task", "thread"), ids, strict=False)))
    if target.route:
        return DirectRoute.read(target.route)
    name, conversation = ids if kind == "dm" and len(ids) == 2 else (kind, stable_id(f"conversation:{kind}"))
    contact = {"handle" if name.startswith("@") else "id": name}
    return DirectRoute.parse({"conversation": conversation, "sender": contact, "recipient": contact})
