"""What loading the plugin costs, and how long it ever keeps Hermes's loop waiting."""

import time

from .rig import running
from .table import Result, middle


def _spent(spans, what):
    return sum(after[what] - before[what] for before, after in spans)


def _start(stores, sizes):
    with running(stores, "slack", sizes.chats) as rig:
        spans = rig.probe("loading")
    return {
        "cpu": _spent(spans.values(), "cpu"),
        "collecting": _spent(spans.values(), "collecting"),
        "megabytes": _spent(spans.values(), "megabytes"),
        "register": _spent([spans["register"]], "at"),
    }


def loading(stores, sizes):
    runs = [_start(stores, sizes) for _ in range(sizes.runs)]
    beside = f"full garbage collections: {middle([run['collecting'] for run in runs], 'ms')}"
    cpu = [run["cpu"] for run in runs]
    yield Result("Loading the plugin and connecting to Slack: CPU", cpu, "ms", 0.4, beside)
    yield Result("The same: memory", [run["megabytes"] for run in runs], "MB", 45)
    yield Result("`register()` alone, with its imports", [run["register"] for run in runs], "ms", 0.02)


def _stalls(stores, sizes):
    """In the spans where only our code runs. The first mention loads the selector."""
    with running(stores, "slack", sizes.chats) as rig:
        connecting = [usage["at"] for usage in rig.probe("loading")["connect"]]
        frames = rig.service.chatter(sizes.burst)
        rig.probe("watch_loop")
        bursting = time.monotonic(), rig.service.burst(frames)[-1]
        spans = {"connecting": connecting, "a burst": bursting, "the first mention": rig.mention()}
        longest = max(rig.probe("longest_stall", *span) for span in spans.values())
        return longest, {name: rig.probe("longest_stall", *span, False) for name, span in spans.items()}


def stall(stores, sizes):
    longest, runs = zip(*(_stalls(stores, sizes) for _ in range(sizes.runs)), strict=True)
    spans = ", ".join(f"{name} {middle([run[name] for run in runs], 'ms')}" for name in runs[0])
    beside = f"outside full garbage collections: {spans}"
    yield Result("The longest stall of Hermes's loop", list(longest), "ms", 0.02, beside)
