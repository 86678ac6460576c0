"""CPU per message, and memory after many of them."""

import time
from contextlib import ExitStack
from itertools import pairwise
from typing import NamedTuple

from . import buffers
from .rig import bare_loop, running
from .services import SERVICES
from .table import Result, middle, ratios, shown


class Cost(NamedTuple):
    """CPU seconds per message: the whole process's, and the store thread's share."""

    total: float
    store_user: float
    store_kernel: float


def _cost(rig, count):
    """With the trimming that the burst makes due, which the store would put off for up to a minute."""
    since = time.time() - 0.001
    frames = rig.service.chatter(count)
    before = rig.cpu(), *rig.probe("store_thread_cpu")
    rig.service.burst(frames)
    rig.probe("tidy")
    after = rig.cpu(), *rig.probe("store_thread_cpu")
    expected = min(count, buffers.FULL * len(rig.service.chats))
    assert (kept := buffers.kept_since(rig.store, since)) == expected, f"{kept} of {expected} were stored"
    return Cost(*((end - start) / count for start, end in zip(before, after, strict=True)))


def _bare_cost(bare, count):
    frames = bare.service.chatter(count)
    before = bare.cpu()
    bare.service.burst(frames)
    return (bare.cpu() - before) / count


def _describe(costs):
    total, user, kernel = (middle(column, "µs") for column in zip(*costs, strict=True))
    return f"{total} (store thread: {user} user, {kernel} kernel)"


def _totals(costs):
    return [cost.total for cost in costs]


def burst(stores, sizes):
    for platform in SERVICES:
        with running(stores, platform, sizes.chats) as rig, bare_loop(platform, sizes.chats) as bare:
            runs = [(_cost(rig, sizes.burst), _bare_cost(bare, sizes.burst)) for _ in range(sizes.runs + 1)]
        ours, theirs = zip(*runs[1:], strict=True)
        yield Result(
            f"{platform.title()}: CPU per message at {sizes.chats} chats, against the bare loop",
            ratios(_totals(ours), theirs),
            "×",
            4,
            f"{_describe(ours)} against {middle(theirs, 'µs')}",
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
            pauses.append(max(later - earlier for earlier, later in pairwise(times)))
            resident.append(rig.probe("usage")["megabytes"])
        rig.probe("tidy")
        after = buffers.contents(rig.store)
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
    yield Result("The longest pause between two of their acks", [max(pauses)], "ms")
