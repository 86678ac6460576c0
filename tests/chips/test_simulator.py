"""The simulator refuses what Chips refuses. Otherwise passing against it would prove nothing."""

import httpx
import pytest
from hermes_troupe.platforms.simulators.chips import ChipsSimulator
from hermes_troupe.platforms.simulators.chips_workspace import new_id

OPEN, ENDED = new_id("run"), new_id("run")
STEP = {"type": "step.log", "step_id": "s", "status": "done", "run_id": OPEN}
APPROVAL = {"type": "approval.request", "run_id": OPEN, "approval_id": new_id("apr"), "risk": []}
APPROVAL |= {"action": {"kind": "shell.exec"}, "expires_in": 60}
ONE_OPTION = {"question_id": "1", "prompt": "?", "options": [{"value": "a", "label": "a"}]}


@pytest.fixture(scope="module")
def post():
    with ChipsSimulator(chats=1) as sim, httpx.Client(trust_env=False) as client:

        def post(event, token=sim.token):
            in_run = "run_id" in event and event["type"] != "run.started"
            path = f"runs/{event['run_id']}" if in_run else f"harnesses/{sim.workspace.harness}"
            body = {"space_id": sim.home, "idempotency_key": new_id("key"), **event}
            return client.post(
                f"{sim.url}/v1/{path}/events", json=body, headers={"authorization": f"Bearer {token}"}
            )

        for run in (OPEN, ENDED):
            post({"type": "run.started", "run_id": run, "goal": "g"})
        post({"type": "run.completed", "run_id": ENDED, "summary": "s"})
        yield post


@pytest.mark.parametrize(
    ("event", "status"),
    [
        (STEP, 201),
        (APPROVAL, 201),
        (STEP | {"idempotency_key": None}, 400),
        (STEP | {"run_id": new_id("run")}, 404),
        (STEP | {"run_id": ENDED}, 422),
        (STEP | {"kind": "thinking"}, 422),
        (STEP | {"space_id": new_id("spc")}, 403),
        (STEP | {"actor": {"kind": "agent", "id": new_id("agt")}}, 403),
        (APPROVAL | {"action": {"kind": "terminal"}}, 422),
        (APPROVAL | {"expires_in": 604_801}, 422),
        (APPROVAL | {"approval_id": "apr_" + "8" * 26}, 422),
        ({"type": "question.ask", "run_id": OPEN, "ask_id": new_id("qst"), "questions": [ONE_OPTION]}, 422),
        ({"type": "message.post", "text": "🎉" * 32_000}, 201),
        ({"type": "message.post", "text": "🎉" * 32_001}, 422),
        ({"type": "message.post", "text": "", "upload_ids": [new_id("att")]}, 422),
        ({"type": "message.new", "text": "hi"}, 403),
    ],
)
def test_it_holds_events_to_the_protocol(post, event, status):
    assert post(event).status_code == status


def test_a_key_is_taken_once_and_a_token_is_needed(post):
    event = STEP | {"idempotency_key": "same"}
    assert [post(event).json()["duplicate"] for _ in range(2)] == [False, True]
    assert post(event, token="wrong").status_code == 401
