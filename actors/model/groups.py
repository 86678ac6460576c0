"""Groups: `@name` stands for its members wherever people are listed. Pure."""

from collections.abc import Collection, Iterator, Mapping
from typing import TypeVar

from .settings import EVERYONE, Block, ChatSettings, Mandate, PlatformSettings, is_group

B = TypeVar("B", bound=Block)
# People's ids, by a group's name without its "@".
Groups = Mapping[str, tuple[str, ...]]

_LISTS_OF_PEOPLE = ("admins", "dms", "approvers", "senders", "bots")


def named_in(settings: PlatformSettings) -> set[str]:
    """The groups that the settings rely on."""
    return {name[1:] for name in _people_in(settings) if is_group(name)}


def people_in(settings: PlatformSettings) -> set[str]:
    """The ids that the settings name. Bots are left out, since no service looks them up as people."""
    bots = {id_ for layer in settings.layers() for id_ in layer.triggers.bots}
    named = {*_people_in(settings), *(id_ for members in settings.groups.values() for id_ in members)}
    return {name for name in named - bots - {EVERYONE} if not is_group(name)}


def _people_in(block: Block) -> Iterator[str]:
    for key, value in block:
        if key in (*_LISTS_OF_PEOPLE, "people"):
            yield from value
        for inner in value.values() if isinstance(value, dict) else [value]:
            if isinstance(inner, Block):
                yield from _people_in(inner)


def spelt_out(settings: PlatformSettings, of_service: Groups) -> PlatformSettings:
    """With members in place of each group. The config's own groups come before the service's."""
    groups = {**of_service, **settings.groups}
    return _with_members(settings, groups).model_copy(update={"groups": groups})


def _with_members(block: B, groups: Groups) -> B:
    changes: dict[str, object] = {}
    for key in block.model_fields_set:
        value = getattr(block, key)
        if key in _LISTS_OF_PEOPLE:
            # An empty or unknown group stays, as nobody's id: no approvers at all would mean the admins.
            members = (id_ for name in value for id_ in _members(name, groups) or [name])
            changes[key] = tuple(dict.fromkeys(members))
        elif key in ("chats", "people"):
            changes[key] = {name: _with_members(inner, groups) for name, inner in value.items()}
        elif isinstance(value, Block):
            changes[key] = _with_members(value, groups)
    return block.model_copy(update=changes)


def _members(name: str, groups: Groups) -> tuple[str, ...]:
    return groups.get(name[1:], ()) if name.startswith("@") else ()


def mandates_through(layer: ChatSettings, groups: Groups, ids: Collection[str]) -> dict[str, Mandate]:
    """What `people` gives the groups that someone is in, by group, in the order written."""
    return {
        name[1:]: mandate
        for name, mandate in layer.people.items()
        if not set(_members(name, groups)).isdisjoint(ids)
    }
