"""CPU per message, and memory after many of them."""

import statistics
import time
from contextlib import ExitStack
from itertools import pairwise
from typing import NamedTuple

from . import buffers
from .firehose import wait_for
from .rig import bare_loop, running
from .services import SERVICES
from .table import Result, middle, ratios, shown


class Cost(NamedTuple):
    """CPU seconds per message: the whole process's, and the store thread's share."""

    total: float
    store_user: float
    store_kernel: float


def _cost(rig, count):
    """With the indexing and the trimming that the burst makes due, which come after its acks."""
    before_burst = buffers.last_line(rig.store)
    frames = rig.service.chatter(count)
    before = rig.cpu(), *rig.probe("store_thread_cpu")
    rig.service.burst(frames)
    buffers.wait_for_index(rig.store)
    rig.probe("tidy")
    after = rig.cpu(), *rig.probe("store_thread_cpu")
    expected = min(count, buffers.FULL * len(rig.service.chats))
    kept = buffers.kept_since(rig.store, before_burst)
    assert kept == expected, f"{kept} of {expected} were stored"
    return Cost(*((end - start) / count for start, end in zip(before, after, strict=True)))


def _bare_cost(bare, count):
    frames = bare.service.chatter(count)
    before = bare.cpu()
    bare.service.burst(frames)
    return (bare.cpu() - before) / count


def floor(sizes):
    """How fast the machine is just now."""
    with bare_loop("websockets", "slack", sizes.chats) as bare:
        return statistics.median(_bare_cost(bare, sizes.short_burst) for _ in range(3))


def _describe(costs):
    total, user, kernel = (middle(column, "µs") for column in zip(*costs, strict=True))
    return f"{total} (store thread: {user} user, {kernel} kernel)"


def _totals(costs):
    return [cost.total for cost in costs]


def _builtin_cost(rig, count):
    """It acknowledges first, and works afterwards."""
    frames = rig.service.chatter(count)
    before = rig.cpu()
    rig.service.burst(frames)
    rig.settle()
    return (rig.cpu() - before) / count


def burst(stores, sizes):
    for platform in SERVICES:
        with (
            running(stores, platform, sizes.chats) as rig,
            running(stores, platform, sizes.chats, builtin=True) as builtin,
            bare_loop("trio-websocket", platform, sizes.chats) as bare,
            bare_loop("websockets", platform, sizes.chats) as floor,
        ):
            runs = [
                (
                    _cost(rig, sizes.burst),
                    _bare_cost(bare, sizes.burst),
                    _bare_cost(floor, sizes.burst),
                    _builtin_cost(builtin, sizes.short_burst),
                )
                for _ in range(sizes.runs + 1)
            ]
        ours, bares, floors, builtins = zip(*runs[1:], strict=True)
        yield Result(
            f"{platform.title()}: CPU per message at {sizes.chats} chats, against a bare trio-websocket loop",
            ratios(_totals(ours), bares),
            "×",
            1.6,
            f"{_describe(ours)} against {middle(bares, 'µs')}; `websockets` takes {middle(floors, 'µs')}",
        )
        yield Result(
            "The same, against the built-in adapter",
            ratios(_totals(ours), builtins),
            "×",
            beside=f"it takes {middle(builtins, 'µs')}, and stores none of them",
        )


def indexed(stores, sizes):
    with (
        stores.copied("slack", sizes.chats) as own,
        running(own, "slack", sizes.chats, settled=False, history_days=buffers.LONG_DAYS) as rig,
        bare_loop("trio-websocket", "slack", sizes.chats) as bare,
    ):
        wait_for(lambda: buffers.archives(rig.store) == sizes.chats, "the archives to open")
        buffers.wait_for_index(rig.store)
        rig.settle()
        runs = [(_cost(rig, sizes.burst), _bare_cost(bare, sizes.burst)) for _ in range(sizes.runs)]
    ours, bares = zip(*runs, strict=True)
    yield Result(
        "Slack, with `history_days` and its indexing: CPU per message, against the bare trio-websocket loop",
        ratios(_totals(ours), bares),
        "×",
        2.5,
        f"{_describe(ours)} against {middle(bares, 'µs')}",
    )


def scale(stores, sizes):
    counts = (1, sizes.many_chats, sizes.most_chats)
    for platform in SERVICES:
        with ExitStack() as stack:
            rigs = [stack.enter_context(running(stores, platform, count)) for count in counts]
            runs = [[_cost(rig, sizes.burst) for rig in rigs] for _ in range(sizes.runs + 1)]
        costs = dict(zip(counts, zip(*runs[1:], strict=True), strict=True))
        for (fewer, more), target in zip(pairwise(counts), (1.6, 1.3), strict=True):
            yield Result(
                f"{platform.title()}: CPU per message at {more:,} chats, against {fewer:,}",
                ratios(_totals(costs[more]), _totals(costs[fewer])),
                "×",
                target,
                f"{_describe(costs[more])} against {middle(_totals(costs[fewer]), 'µs')}",
            )


def soak(stores, sizes):
    """One run, since it is long. Housekeeping keeps its own hours until the end."""
    chunk = min(sizes.burst, sizes.soak // 10)
    with running(stores, "slack", sizes.most_chats) as rig:
        before, resident, pauses = buffers.contents(rig.store), [], []
        for _ in range(sizes.soak // chunk):
            frames = rig.service.chatter(chunk)
            times = [time.monotonic(), *rig.service.burst(frames)]
            pauses += [(earlier, later) for earlier, later in pairwise(times) if later - earlier > 0.001]
            resident.append(rig.probe("usage")["megabytes"])
        rig.probe("tidy")
        after, collections = buffers.contents(rig.store), rig.probe("full_collections")
    fifth = len(resident) // 5
    early, late = max(resident[:fifth]), max(resident[fifth:])
    yield Result(
        f"Memory over {sizes.soak:,} messages to {sizes.most_chats:,} chats, against the first fifth",
        [late / early],
        "×",
        1.05,
        f"{shown(late, 'MB')} against {shown(early, 'MB')}, Hermes included",
    )
    yield Result(
        "The fullest chat after them",
        [after.fullest_chat],
        "messages",
        buffers.FULL,
        f"{before.rows:,} rows in {shown(before.megabytes, 'MB')} before, "
        f"{after.rows:,} in {shown(after.megabytes, 'MB')} after",
    )
    ours = [end - start for start, end in pauses if not any(start < at < end for at in collections)]
    yield Result(
        "The longest pause between two of their acks",
        [max(end - start for start, end in pauses)],
        "ms",
        0.25,
        f"{shown(max(ours), 'ms')} outside full garbage collections",
    )
