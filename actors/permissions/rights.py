"""Rights are resolved when they are used. A stored question, request or job says only who asked."""

from dataclasses import replace

from ...platforms.port import Person
from ..model.chat import Chat
from ..model.mandate import Rights, rights_of


def current_rights(chat: Chat, person: Person) -> Rights:
    """By today's config, and by whom the service calls the owner today."""
    if chat.is_owner:
        person = replace(person, owner=chat.is_owner(person.id))
    return rights_of(chat.policy.settings, chat.external_id, person)
