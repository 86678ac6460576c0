"""How long an ack, a hand-over and a gate decision take."""

import itertools
import statistics
import time

from hermes_troupe.platforms.simulators.model import Call

from .rig import ANSWER, QUESTION, RECAP, running
from .services import SERVICES
from .table import Result, middle, ratios

_FLOOD_SECONDS = 30
# What Hermes does after an answer is posted should not run into the next question.
_PAUSE = 0.2


def _p99(rig, sizes, blocked):
    frames = rig.service.chatter(sizes.rate * sizes.paced_seconds)
    if blocked:
        rig.probe("block_loop", sizes.paced_seconds)
    return statistics.quantiles(rig.service.paced(frames, sizes.rate), n=100)[-1]


def ack(stores, sizes):
    for platform in SERVICES:
        with running(stores, platform, sizes.chats) as rig:
            free, blocked = ([_p99(rig, sizes, block) for _ in range(sizes.runs)] for block in (False, True))
        yield Result(f"{platform.title()}: ack p99 at {sizes.rate:,} messages a second", free, "ms", 0.05)
        yield Result(f"The same with Hermes's loop blocked for {sizes.paced_seconds} s", blocked, "ms", 0.1)


def time_handover(rig, mentions, chat=None, question=QUESTION):
    times = []
    for _ in range(mentions):
        time.sleep(_PAUSE)
        written, handed_over = rig.mention(chat, question)
        times.append(handed_over - written)
    return statistics.median(times)


def _warm_up(rig):
    rig.mention()
    rig.settle()


def handover(stores, sizes):
    for platform in SERVICES:
        with (
            running(stores, platform, sizes.chats) as troupe,
            running(stores, platform, sizes.chats, builtin=True) as builtin,
        ):
            rigs = troupe, builtin
            for rig in rigs:
                _warm_up(rig)
            troupe.probe("time_briefing")
            runs = [[time_handover(rig, sizes.mentions) for rig in rigs] for _ in range(sizes.runs)]
            assert "Earlier messages" in troupe.model.requests[-1].text, "no evidence was selected"
            opening, selecting = (middle(times, "ms") for times in troupe.probe("briefing_times"))
            recaps = [time_handover(troupe, sizes.mentions, question=RECAP) for _ in range(sizes.runs)]
        ours, theirs = zip(*runs, strict=True)
        steps = f"opening the buffer {opening}, selecting {selecting}"
        beside = f"{middle(ours, 'ms')} ({steps}) against {middle(theirs, 'ms')}"
        measure = f"{platform.title()}: mention to hand-over"
        if platform == "slack":
            extra = [our - their for our, their in runs]
            yield Result(f"{measure}, beyond the built-in adapter's", extra, "ms", 0.015, beside)
            yield Result("Slack: a recap of 500 messages, from mention to hand-over", recaps, "ms")
        else:
            yield Result(f"{measure}, against the built-in adapter's", ratios(ours, theirs), "×", 0.1, beside)


def flood(stores, sizes):
    with running(stores, "slack", sizes.chats) as rig:
        _warm_up(rig)
        idle, flooded = [], []
        for _ in range(sizes.runs):
            idle.append(time_handover(rig, sizes.mentions))
            frames = rig.service.chatter(sizes.rate * _FLOOD_SECONDS, rig.service.chats[:1])
            with rig.service.flooding(frames, sizes.rate):
                flooded.append(time_handover(rig, sizes.mentions))
    yield Result(
        f"Mention to hand-over while another chat gets {sizes.rate:,} messages a second, against idle",
        ratios(flooded, idle),
        "×",
        2,
        f"{middle(flooded, 'ms')} against {middle(idle, 'ms')}",
    )


def gate(stores, sizes):
    serials = itertools.count()

    def script(request):
        if request.tool_results:
            return ANSWER
        steps = (
            {"id": str(next(serials)), "content": "a step", "status": "pending"} for _ in itertools.count()
        )
        return [Call("todo", {"todos": [step]}) for step in itertools.islice(steps, sizes.tool_calls)]

    mandate = {"tools": ["todo"], "limits": {"tool_calls_per_day": 10_000}}
    with running(stores, "slack", sizes.chats, mandate=mandate) as rig:
        _warm_up(rig)
        rig.model.script = script
        rig.probe("time_gate")
        before, after = [], []
        for _ in range(sizes.runs):
            rig.mention()
            calls = rig.probe("take_gate_times")
            assert [len(marks) for marks in calls] == [4] * sizes.tool_calls, "a call did not run"
            before.append(statistics.median(ran - asked for asked, ran, _, _ in calls))
            after.append(statistics.median(done - ended for _, _, ended, done in calls))
    beside = f"recording the outcome afterwards: {middle(after, 'ms')}"
    yield Result("A gate decision with its commit", before, "ms", 0.005, beside)


def sandbox(stores, sizes):
    serials = itertools.count()

    def script(request):
        if request.tool_results:
            assert all('"exit_code": 0' in result for result in request.tool_results), "it did not run"
            return ANSWER
        return [Call("terminal", {"command": f"echo {next(serials)}"}) for _ in range(sizes.tool_calls)]

    with running(stores, "slack", sizes.chats, sandbox=True, mandate={"tools": ["terminal"]}) as rig:
        rig.mention()
        rig.settle()
        before, runs = rig.probe("descendants"), []
        rig.model.script = script
        rig.probe("time_gate")
        for _ in range(sizes.runs):
            rig.mention()
            runs.append(statistics.median(marks[-1] - marks[0] for marks in rig.probe("take_gate_times")))
        rig.settle()
        left = rig.probe("descendants") - before
    yield Result("A sandboxed `echo`, from the gate to its result", runs, "ms", 0.05)
    yield Result("What an idle chat's sandbox holds", [left], "processes", 0)
