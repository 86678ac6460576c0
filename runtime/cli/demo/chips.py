"""Chips: joining by link, a run that needs the owner's yes, and the agent's own page."""

from typing import Any

from ....platforms.simulators.chips import ChipsSimulator
from ....platforms.simulators.chips_workspace import Run
from ....platforms.simulators.model import Answer, Call, ModelRequest
from .show import Show

COMMAND = "df -h . | tail -1"
QUESTION = f"how full is the disk? Please run `{COMMAND}`."
NOTE = "Ada owns this harness, and likes short answers."


def script(request: ModelRequest) -> Answer:
    if "<troupe-approved-call>" in request.user_text:
        return Answer("The command ran, and I was given its output.", input_tokens=5600)
    if request.tool_results:
        return Answer("That needs Ada's approval, so I have asked.", input_tokens=5300)
    return Answer(calls=[Call("terminal", {"command": COMMAND})], input_tokens=5100)


def play(show: Show) -> None:
    sim = show.sim
    assert isinstance(sim, ChipsSimulator)
    sim.by_link = True
    show.open(
        "Hermes as a harness in Chips",
        script,
        mandate={"ask_first": ["terminal"]},
        sandbox=show.has_sandbox(),
    )

    show.heading("Joining by a one-time link")
    show.print_post(show.wait("the greeting", lambda: sim.posted)[0])
    asking, running = _approval(show, sim)
    saved = _agents_page(show, sim)

    show.heading("Checked")
    show.check(not _ran_a_command(asking), "Nothing ran before the owner's yes.")
    show.check(_ran_a_command(running), "The approved call ran, as a step of its own run.")
    show.check(asking.of("approval.executed"), "Chips was told what became of the approval.")
    show.check(saved, "The edit reached USER.md.")
    show.check(not sim.refused, "The simulator refused nothing that the harness sent.")


def _approval(show: Show, sim: ChipsSimulator) -> tuple[Run, Run]:
    def finished(index: int) -> Run | None:
        return next((run for run in sim.runs(show.chat)[index:] if run.state != "running"), None)

    show.heading("A member asks for something that needs approval")
    show.say("Ben", QUESTION, mention=True)
    asking = show.wait("the run's end", lambda: finished(0))
    assert asking
    _print_run(show, asking)
    [card, *_] = show.wait("the approval card", lambda: [post for post in sim.posted if post.buttons])

    show.heading("Ada, the harness's owner, presses Approve")
    sim.click(card, sim.people["Ada"], "Approve")
    running = show.wait("the second run's end", lambda: finished(1))
    assert running
    _print_run(show, running)
    return asking, running


def _agents_page(show: Show, sim: ChipsSimulator) -> bool:
    show.heading("The agent's page")
    agent = show.chat.partition(".")[2]
    window = show.wait("the window gauge", lambda: sim.windows.get(agent, []))[-1]
    show.note(f"Context window: {window['used']:,} of {window['window']:,} tokens.")
    files = {file["name"]: file for file in sim.contexts[agent][-1]["files"]}
    show.note(f"Context files: {', '.join(files)}. Ada adds to USER.md: {NOTE}")
    edit = sim.edit_file(show.chat, sim.people["Ada"], "USER.md", NOTE, files["USER.md"]["hash"])
    show.wait("the answer to the edit", lambda: sim.verdict_on(show.chat, edit))
    path = show.gateway.home / "memories" / "USER.md"
    return path.exists() and path.read_text() == NOTE


def _ran_a_command(run: Run) -> bool:
    return any((step["kind"], step["status"]) == ("shell", "started") for step in run.of("step.log"))


def _print_run(show: Show, run: Run) -> None:
    for event in run.events:
        show.console.print(f"  {event['type']:<18} {_gist(event)}", no_wrap=True, overflow="ellipsis")


def _gist(event: dict[str, Any]) -> str:
    match event:
        case {"type": "step.log"}:
            return f"{event['title']}: {event['status']}"
        case {"type": "usage"}:
            return f"{event['input_tokens']:,} tokens in, {event['output_tokens']:,} out"
        case {"type": "context.usage"}:
            return f"{event['used_tokens']:,} of {event['limit_tokens']:,}"
    return " ".join(
        next((event[key] for key in ("text", "goal", "verb_phrase", "question") if key in event), "").split()
    )
