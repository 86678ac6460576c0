"""Rights are resolved when they are used. A stored question, request or job says only who asked."""

from dataclasses import replace

from ...platforms.port import HasOwner, Person
from ..model.mandate import Rights, rights_of
from ..venue import Room


def current_rights(room: Room, person: Person) -> Rights:
    """By today's config, and by whom the service calls the owner today."""
    if isinstance(connector := room.venue.connector, HasOwner):
        person = replace(person, owner=connector.is_owner(person.id))
    return rights_of(room.venue.policy.settings, room.conversation.external_id, person)
