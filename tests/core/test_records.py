"""A stored row keeps its meaning, whatever becomes of the dataclass that it is read into."""

import dataclasses
from typing import get_args

import pytest
from hermes_troupe.actors.store import approvals, gauges, jobs, outbox, records, shared_records, turns
from hermes_troupe.actors.store.records import decode, encode
from hermes_troupe.platforms.port import Event, Message, Person

# As release 0.1.0 wrote it.
ROW = b'{"chat":"C1","id":"m1","author":{"id":"U1"},"text":"hi","at":1.5,"mentions_us":true}'


def altered(kind, /, *added, **changes):
    """The dataclass as a later release might have it. `changes` are (type, default), or None to drop one."""
    fields = {f.name: (f.type, f.default) for f in dataclasses.fields(kind)} | changes
    kept = [(name, spec[0], dataclasses.field(default=spec[1])) for name, spec in fields.items() if spec]
    return dataclasses.make_dataclass(kind.__name__, [*kept, *added], kw_only=True, frozen=True)


def test_rows_are_written_as_they_were_released():
    message = Message("C1", "m1", Person("U1"), "hi", 1.5, mentions_us=True)
    assert (encode(message), decode(Message, ROW)) == (ROW, message)


def test_a_changed_default_changes_no_row_at_any_depth():
    person = altered(Person, admin=(bool, True), kind=(str, dataclasses.MISSING))
    message = altered(Message, author=(person, dataclasses.MISSING), direct=(bool, True), quoted=(None, None))
    old = decode(message, ROW)
    assert (old.direct, old.author.admin, old.author.kind) == (False, False, "member")
    new = message(chat="C1", id="m2", author=person(id="U1", kind="guest"), text="", at=2.0)
    assert decode(Message, encode(new)) == Message(
        "C1", "m2", Person("U1", kind="guest", admin=True), "", 2.0, direct=True
    )


def test_a_new_field_must_say_what_old_rows_have(monkeypatch):
    person = altered(Person, ("zone", str, dataclasses.field(default="UTC")))
    with pytest.raises(TypeError, match=r"Person and its entry in .*records differ in: zone"):
        decode(person, b'{"id":"U1"}')
    monkeypatch.setitem(records.FORMAT, "Person", records.FORMAT["Person"] | {"zone": "unknown"})
    assert decode(person, b'{"id":"U1"}').zone == "unknown"
    assert decode(person, encode(person(id="U1"))).zone == "UTC"


def test_a_renamed_field_is_refused_rather_than_read_as_empty():
    person = altered(Person, ("manager", bool, dataclasses.field(default=False)), admin=None)
    with pytest.raises(TypeError, match="admin, manager"):
        decode(person, b'{"id":"U1","admin":true}')


@pytest.mark.parametrize(
    "kind",
    [
        *get_args(Event),
        *(approvals.Parked, gauges.Gauge, jobs.Task, outbox.Draft, shared_records.SharedText, turns.Given),
    ],
)
def test_the_format_lists_every_field_that_is_stored(kind):
    with pytest.raises(ValueError, match="Field required"):
        decode(kind, b"{}")
