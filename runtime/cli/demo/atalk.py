"""aTalk's scene: an assigned step, a file, an approval, a deliverable, and the receipts for it all."""

import json
import re

from ....platforms.simulators.atalk import ATalkSimulator
from ....platforms.simulators.atalk_tasks import Workroom
from ....platforms.simulators.model import Call, ModelRequest
from .show import Show

OUR_STEP = "Write the list of parts to reorder as reorder.csv, submit it, then offer it as the deliverable"
BENS_STEP = "Negotiate the discount with the supplier"
SHEET = "sku,quantity\nM6-bolt,400\nhinge-40,120\n"
WAITING = "The list is ready. Sharing a file needs Ada's approval, so I have asked for it."
DONE = "reorder.csv is in the Task, offered as the deliverable."


def script(request: ModelRequest) -> str | Call:
    """The step brings the first turn, and the approval the second."""
    place = dict(re.findall(r"(workroomId|threadId): ([\w-]{36})", request.text))
    if outcome := re.search(r'\{"operationId".*\}', request.user_text):
        if request.tool_results:
            return DONE
        value = json.loads(outcome[0])["result"]["value"]
        file = {name: value[name] for name in value if name.startswith("artifact")}
        criteria = {"kind": "deliverable", "acceptanceCriteria": ["Every part that is low is listed"]}
        return _call(request, "atalk_task_deliverable", place | file | criteria)
    steps: list[str | Call] = [
        _call(request, "write_file", {"path": "reorder.csv", "content": SHEET}),
        _call(request, "atalk_task_submit_file", place | {"filePath": "reorder.csv"}),
        WAITING,
    ]
    return steps[len(request.tool_results)]


def play(show: Show) -> None:
    show.open("A Task on aTalk", script, mandate={"tools": ["write_file"]})
    sim = show.sim
    assert isinstance(sim, ATalkSimulator)
    task = sim.new_task("Spring stocktake", "Restock the workshop before April.")
    task.grant(sim.bot, approvalThresholds=[task.threshold(action="file.create")])

    show.heading("The Task")
    show.note("Ada signs a mandate for Hermes: it may work here, but each file needs her approval.")
    show.note(f"She publishes a plan. For Ben: {BENS_STEP}. For Hermes: {OUR_STEP}.")
    steps = (BENS_STEP, "executing", sim.people["Ben"]), (OUR_STEP, "executing", sim.bot)
    task.plan(sim.actors["Ada"], "Count, order, negotiate", *steps)
    request = show.wait("the model's request", lambda: show.model.requests)[0]
    show.heading("What the model was given")
    show.print_request(request)

    show.heading("The approval")
    [approval, *_] = show.wait("the request for approval", lambda: task.approvals)
    show.print_post(show.wait("the first answer", lambda: sim.posted)[0])
    asked = task.contents("approval_request", sim.bot)[0]
    show.note(f"Ada's app decrypts the request: {asked['summary']}. She approves, and signs.")
    was_held = not sim.blobs
    task.decide(approval, sim.actors["Ada"], approve=True)

    show.heading("The work goes on by itself")
    [deliverable, *_] = show.wait("the deliverable", lambda: task.contents("deliverable", sim.bot))
    show.wait("the last answer", lambda: not sim.posted[-1].file and len(sim.posted) > 2)
    for post in sim.posted[1:]:
        show.print_post(post)
    show.wait("the receipts", lambda: _attested(task, sim.bot))

    show.heading("Checked")
    show.check(OUR_STEP in request.text and BENS_STEP not in request.text, "The model saw its own step only.")
    show.check(was_held, "No byte of the file left before Ada had signed.")
    [file, *_] = task.contents("artifact_version", sim.bot)
    is_offered = deliverable["artifactVersionId"] == file["artifactVersionId"]
    show.check(is_offered and sim.posted[1].file, "Ada can decrypt the file, and it is the deliverable.")
    show.check(
        task.chain_is_sound(), "Each effect has a receipt; every signature and link of the chain verifies."
    )


def _attested(task: Workroom, agent: str) -> bool:
    """Whether every message, file and deliverable of the agent has its receipt."""
    events = (record["event"] for record in task.records if record["event"]["actorPeerId"] == agent)
    effects = (
        event["idempotencyKey"] for event in events if event["kind"] not in ("cost", "approval_request")
    )
    receipts = {signed["receipt"]["idempotencyKey"] for signed in task.receipts}
    return all(f"effect-{key.partition('-')[2]}" in receipts for key in effects)


def _call(request: ModelRequest, name: str, arguments: dict[str, object]) -> Call:
    if name in request.tool_names:
        return Call(name, arguments)
    return Call("tool_call", {"calls": [{"name": name, "arguments": arguments}]})
