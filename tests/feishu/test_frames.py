import importlib.util
import sys
import types
from contextlib import suppress
from pathlib import Path

import pytest
from hermes_troupe.platforms.feishu import frames
from hermes_troupe.platforms.simulators import feishu_wire
from hypothesis import given, settings
from hypothesis import strategies as st

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


@pytest.fixture(scope="module")
def vendor_frame():
    """lark-oapi's own class. Empty parent packages spare the ten thousand modules of a plain import."""
    root = Path(importlib.util.find_spec("lark_oapi").origin).parent
    with pytest.MonkeyPatch.context() as patch:
        for name, folder in (("lark_oapi", root), ("lark_oapi.ws", root / "ws")):
            package = types.ModuleType(name)
            package.__path__ = [str(folder)]
            patch.setitem(sys.modules, name, package)
        return importlib.import_module("lark_oapi.ws.pb.pbbp2_pb2").Frame


fields = st.fixed_dictionaries(
    {
        "SeqID": st.integers(0, 2**64 - 1),
        "LogID": st.integers(0, 2**64 - 1),
        "service": st.integers(-(2**31), 2**31 - 1),
        "method": st.integers(0, 1),
        "headers": st.lists(
            st.fixed_dictionaries({"key": st.text(), "value": st.text() | st.text(min_size=120)}), max_size=6
        ),
    },
    optional={
        "payload_encoding": st.text(),
        "payload_type": st.text(),
        "payload": st.binary() | st.binary(max_size=40).map(lambda data: data * 500),
        "LogIDNew": st.text(),
    },
)


@seeded
@given(fields=fields)
def test_it_reads_what_the_vendor_writes_and_the_vendor_reads_its_ack(vendor_frame, fields):
    theirs = vendor_frame(**fields)
    ours = frames.decode(theirs.SerializeToString())
    headers = {header.key: header.value for header in theirs.headers}
    assert (ours.method, ours.headers, ours.payload) == (theirs.method, headers, theirs.payload)

    theirs.headers.add(key="biz_rt", value="12")
    theirs.payload = b'{"code":200}'
    assert vendor_frame.FromString(frames.ack(ours, theirs.payload, 12)) == theirs


@seeded
@given(service=st.integers(0, 2**31 - 1))
def test_a_ping_is_the_vendors_byte_for_byte(vendor_frame, service):
    theirs = vendor_frame(
        SeqID=0, LogID=0, service=service, method=0, headers=[{"key": "type", "value": "ping"}]
    )
    assert frames.ping(service) == theirs.SerializeToString()


@seeded
@given(fields=fields, cut=st.integers(0, 300), junk=st.binary(max_size=12), skip=st.integers(0, 12))
def test_a_damaged_frame_raises_nothing_but_bad_frame(vendor_frame, fields, cut, junk, skip):
    data = vendor_frame(**fields).SerializeToString()
    with suppress(frames.BadFrame):
        assert isinstance(frames.decode(data[:cut] + junk + data[cut + skip :]), frames.Frame)


@pytest.mark.parametrize(
    "data", [b"", b"\x20", b"\x20\x01\x42\x05ab", b"\x08" + b"\xff" * 11, b"\x0b", b"{}"]
)
def test_what_is_no_frame_is_refused(data):
    with pytest.raises(frames.BadFrame):
        frames.decode(data)


def part(event, index, total, payload=b"x"):
    headers = {"message_id": event, "seq": str(index), "sum": str(total)}
    return frames.decode(feishu_wire.frame(frames.DATA, headers, payload))


@seeded
@given(order=st.permutations(range(6)))
def test_parts_are_joined_in_any_order_even_inside_a_character(order):
    assembler, whole = frames.Assembler(), "上海".encode()
    results = [assembler.add(part("e", n, 6, whole[n : n + 1]), 0) for n in [order[0], *order]]
    assert results == [None] * 6 + [whole]


def test_old_parts_and_a_flood_of_parts_are_forgotten():
    assembler = frames.Assembler()
    assembler.add(part("late", 0, 2), 0)
    assert assembler.add(part("late", 1, 2), frames.PART_SECONDS) is None
    for n in range(frames.MAX_WAITING_EVENTS + 2):
        assembler.add(part(str(n), 0, 2), 100)
    assert assembler.add(part("0", 1, 2), 100) is None
    assert assembler.add(part(str(n), 1, 2), 100) == b"xx"


@pytest.mark.parametrize(("index", "total"), [(2, 2), (-1, 2), (0, 10**9), ("x", 2), (0, 0)])
def test_a_part_with_an_impossible_number_is_refused(index, total):
    with pytest.raises(frames.BadFrame):
        frames.Assembler().add(part("e", index, total), 0)
