"""Rights are resolved when they are used. A stored question, request or job says only who asked."""

from dataclasses import replace

from ...platforms.port import Person
from ..model.chat import Chat
from ..model.mandate import Rights, rights_of


def as_of_now(chat: Chat, person: Person) -> Person:
    """By whom the service calls the owner today."""
    return replace(person, owner=chat.is_owner(person.id)) if chat.is_owner else person


def current_rights(chat: Chat, person: Person) -> Rights:
    return rights_of(chat.policy.settings, chat.external_id, as_of_now(chat, person))
