"""One chat with a long history, beside ordinary ones. The gateway itself builds the index."""

import random
import statistics
import time

from hermes_troupe.platforms.simulators.model import Call

from . import buffers, chatter, latency
from .rig import ANSWER, running
from .services import SERVICES
from .table import Result, middle, ratios


def _search_p95(rig, chat, sizes, dice):
    def script(request):
        if request.tool_results:
            assert all('"messages": [{' in result for result in request.tool_results), "nothing was found"
            return ANSWER
        return [Call("read_history", {"query": chatter.varied_text(dice)})]

    rig.model.script, times = script, []
    for _ in range(sizes.tool_calls):
        rig.mention(chat)
        times += [marks[-1] - marks[0] for marks in rig.probe("take_gate_times")]
    return statistics.quantiles(times, n=20, method="inclusive")[-1]


def _ack_p99(rig, sizes):
    frames = rig.service.chatter(sizes.rate * sizes.paced_seconds, rig.service.chats[2:])
    return statistics.quantiles(rig.service.paced(frames, sizes.rate), n=100)[-1]


def _figures(rig, sizes):
    _, long, short, *_ = rig.service.chats
    rig.mention(long)
    rig.settle()
    acks = [_ack_p99(rig, sizes) for _ in range(sizes.runs)]
    rig.settle()
    handovers = [
        [latency.time_handover(rig, sizes.mentions, chat) for chat in (long, short)]
        for _ in range(sizes.runs)
    ]
    rig.probe("time_gate")
    dice = random.Random(1)
    searches = [_search_p95(rig, long, sizes, dice) for _ in range(sizes.runs)]
    rig.probe("tidy")
    return acks, handovers, searches, rig.probe("usage")["megabytes"]


def long_history(stores, sizes):
    with SERVICES["slack"](sizes.chats) as service:
        chat = service.chats[1]
    block = {"chats": {chat: {"history_days": buffers.LONG_DAYS}}}
    with stores.copied("slack", sizes.chats) as own:
        home = own.home("slack", sizes.chats)
        with running(own, "slack", sizes.chats, **block) as rig:
            usual_acks, _, _, usual_memory = _figures(rig, sizes)
        before = buffers.contents(home).megabytes
        buffers.lengthen(home, "slack", chat, sizes.long_chat)
        with running(own, "slack", sizes.chats, settled=False, **block) as rig:
            start = time.monotonic()
            busy_acks = [_ack_p99(rig, sizes) for _ in range(sizes.runs)]
            buffers.wait_for_index(home)
            indexing = time.monotonic() - start
            acks, handovers, searches, memory = _figures(rig, sizes)
        disk = (buffers.contents(home).megabytes - before) * 1e6 / sizes.long_chat
    long, short = zip(*handovers, strict=True)
    yield Result(f"A chat of {sizes.long_chat:,} messages: a search's p95", searches, "ms", 0.1)
    beside = f"{middle(long, 'ms')} against {middle(short, 'ms')}"
    yield Result("Its hand-over, against that of a chat of 500", ratios(long, short), "×", 1.5, beside)
    yield Result("Its disk for a message, with the index", [disk], "bytes", 1000)
    beside = f"{middle(usual_acks, 'ms')} without that chat"
    yield Result("Other chats' ack p99 at 1,000 messages a second", acks, "ms", 0.05, beside)
    beside = f"indexing all of it took {indexing:.0f} s"
    yield Result("The same while its past is indexed", busy_acks, "ms", 0.05, beside)
    beside = f"{memory:.0f} MB against {usual_memory:.0f} MB, Hermes included"
    yield Result("Memory with it, against without", [memory / usual_memory], "×", 1.1, beside)
