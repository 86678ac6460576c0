import pytest
import trio
from hermes_troupe.platforms.kit.acks import MAX_PENDING, acknowledging
from hermes_troupe.platforms.port import Outage
from support.link import RecordingLink
from trio.testing import wait_all_tasks_blocked


class Wire(list):
    async def send(self, *acks):
        self.append(acks)


async def test_acks_wait_for_the_commit_and_leave_together_in_order():
    link, wire = RecordingLink(), Wire()
    link.hold()
    async with acknowledging(wire.send) as acks:
        await acks.add(link.submit([]), 1)
        await acks.add(None, 2)
        await acks.add(link.submit([]), 3)
        await wait_all_tasks_blocked()
        assert wire == []
        link.release()
    assert wire == [(1, 2, 3)]


async def test_the_reader_waits_only_when_the_store_is_far_behind(autojump_clock):
    link, wire = RecordingLink(), Wire()
    link.hold()
    async with acknowledging(wire.send) as acks:
        with trio.move_on_after(60):
            for added in range(1, 2 * MAX_PENDING):
                await acks.add(link.submit([]), added)
        link.release()
    assert added == MAX_PENDING


async def test_nothing_after_a_failed_commit_is_acknowledged():
    link, wire = RecordingLink(), Wire()

    async def read():
        async with acknowledging(wire.send) as acks:
            for link.full in (True, False):
                await acks.add(link.submit([]), "ack")

    with pytest.raises(Outage, match="disk is full"):
        await read()
    assert wire == []
