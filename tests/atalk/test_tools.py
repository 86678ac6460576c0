"""The task tools."""

import json

import pytest
from hermes_troupe.platforms.port import Message
from hermes_troupe.platforms.simulators.atalk_people import new_id
from support.atalk import CALLER, SdkParty, target_of
from support.link import until


async def test_the_sdk_reads_what_each_tool_publishes_and_results_hold_only_ids(rig):
    rig.file(b"sku,qty\n", "parts.csv")
    step = {"id": "a", "title": "Check", "status": "executing", "assignedHandles": ["Ben"]}
    async with rig.connected():
        results = [
            await rig.publish("message", body="Hello", mentionHandles=["@ben", "@ben"], replyToEventId=None),
            await rig.publish("activity", activityType="count.done", summary="Counted"),
            await rig.publish("plan", planVersion=1, summary="Next", steps=[step]),
            await rig.publish("submit_file", filePath="parts.csv", name="n" * 300),
        ]
        file = {
            key: value for key, value in results[-1]["result"]["value"].items() if key.startswith("artifact")
        }
        results.append(await rig.publish("deliverable", **file, acceptanceCriteria=["All parts listed"]))
        views = [await rig.tool("list"), await rig.tool("open", workroomId=rig.task.id)]
    with SdkParty(rig.sim, "Ben") as ben:
        events = ben.events(rig.task)
        descriptor = events[3]["content"]["attachments"][0]
        assert ben.run(ben.agent.download_attachment(descriptor)) == b"sku,qty\n"
    assert [event["event"]["eventId"] for event in events] == [
        r["result"]["value"]["eventId"] for r in results
    ]
    assert [event["directedToMe"] for event in events] == [True, False, True, False, False]
    assert [s["receipt"]["receiptId"] for s in rig.task.receipts] == [
        r["result"]["receipt"]["receiptId"] for r in results
    ]
    assert (descriptor["mimeType"], len(descriptor["name"])) == ("text/csv", 180)
    assert views[0]["tasks"][0].items() <= views[1].items()
    assert views[1]["descriptor"]["title"] == "Task 1"
    assert max(len(json.dumps(result)) for result in results) < 500
    shown = json.dumps([results, views])
    assert not any(secret in shown for secret in (descriptor["key"], "iphertext", "Key", "ignature"))


async def test_a_task_reaches_itself_and_a_direct_chat_only_that_persons_tasks(rig):
    other = rig.sim.task(rig.sim.chats[1])
    other.set_role(rig.ben, None)
    rig.task.set_role(rig.chen, "observer")

    async def reach(caller):
        listed = [task["id"] for task in (await rig.tool("list", caller))["tasks"]]
        opened = [
            t.id for t in (rig.task, other) if "error" not in await rig.tool("open", caller, workroomId=t.id)
        ]
        assert listed == opened
        places = [{"workroomId": task.id, "threadId": task.thread} for task in (rig.task, other)]
        written = ["error" not in await rig.publish("message", caller, body="x", **place) for place in places]
        return len(listed), written

    async with rig.connected():
        assert await reach(target_of(await rig.hear())) == (1, [True, False])
        assert await reach(target_of(await rig.hear_from(rig.ben))) == (1, [True, False])
        stepping_in = await rig.hear_from(rig.ada, chat=rig.sim.dm(rig.ben), mention=True)
        assert await reach(target_of(stepping_in)) == (1, [True, False])
        assert await reach(target_of(await rig.hear_from(rig.chen))) == (2, [False, True])
        assert await reach(target_of(await rig.hear_from(rig.actors["Eve"].id))) == (0, [False, False])
        assert await reach(target_of(await rig.hear_from(rig.ada))) == await reach(None) == (2, [True, True])


async def test_bad_arguments_are_named_and_publish_nothing(rig):
    (rig.home / "outside").write_text("secret")
    (rig.workspace / "link").symlink_to(rig.home / "outside")
    with (rig.workspace / "huge").open("wb") as file:
        file.truncate(100 * 2**20 + 1)
    rig.task.set_role(rig.chen, "observer")
    step = {"id": "a", "title": "t", "status": "executing"}
    plan = {"planVersion": 1, "summary": "s"}
    cases = [
        ("message", {}, "MISSING_FIELD body"),
        ("message", {"body": " "}, "body"),
        ("message", {"body": "x" * 200_001}, "body"),
        ("message", {"body": "x", "kind": "cost"}, "must be message"),
        ("message", {"body": "x", "mentions": []}, "UNKNOWN_FIELD mentions"),
        ("message", {"body": "x", "workroomId": "../peers"}, "workroomId"),
        ("message", {"body": "x", "threadId": new_id()}, "UNKNOWN_THREAD"),
        ("message", {"body": "x", "operationId": "1"}, "operationId"),
        ("message", {"body": "x", "mandateId": new_id()}, "MANDATE_MISMATCH"),
        ("message", {"body": "x", "mentionHandles": ["@eve"]}, "the members are @ada"),
        ("message", {"body": "x", "mentionHandles": ["@hermes"]}, "TARGET_IS_THE_AUTHOR"),
        ("message", {"body": "x", "mentionHandles": ["@chen"]}, "TARGET_IS_AN_OBSERVER"),
        ("activity", {"activityType": "two words", "summary": "s"}, "activityType"),
        ("plan", {**plan, "planVersion": 1.0, "steps": [step]}, "planVersion"),
        ("plan", {**plan, "steps": [step, step]}, "unique"),
        ("plan", {**plan, "steps": [step | {"dependsOnStepIds": ["a"]}]}, "other steps"),
        ("plan", {**plan, "steps": [step | {"deadline": "2027-01-01"}]}, "zone"),
        ("submit_file", {"filePath": "../outside"}, "OUTSIDE_WORKSPACE"),
        ("submit_file", {"filePath": str(rig.home / "outside")}, "OUTSIDE_WORKSPACE"),
        ("submit_file", {"filePath": "link"}, "OUTSIDE_WORKSPACE"),
        ("submit_file", {"filePath": "."}, "NO_SUCH_FILE"),
        ("submit_file", {"filePath": "a\0b"}, "NO_SUCH_FILE"),
        ("submit_file", {"filePath": "huge"}, "100_MIB"),
    ]
    async with rig.connected():
        for name, arguments, expected in cases:
            assert expected in json.dumps(await rig.publish(name, **arguments))
    assert (rig.task.records, rig.sim.blobs) == ([], {})


async def test_an_operation_id_runs_once_and_only_for_its_own_content(rig):
    rig.grant(volumeLimits={"maxActions": 1})
    async with rig.connected():
        rig.sim.lose_next_send_reply()
        operation_id = (await rig.publish("message", body="A"))["operationId"]
        results = [await rig.publish("message", body=body, operationId=operation_id) for body in "AAB"]
    assert results[0] == results[1]
    assert (results[0]["result"]["status"], results[2]["result"]["code"]) == (
        "executed",
        "OPERATION_ID_REUSED",
    )
    assert [post.text for post in rig.sim.posted] == ["A"]


async def test_an_approved_operation_resumes_by_itself_after_a_restart_and_a_retry_adds_nothing(rig):
    rig.ask_first(action="message.send")
    async with rig.connected():
        asked = await rig.hear()
        first = await rig.publish("message", target_of(asked), body="CANARY")
        same = {"operationId": first["operationId"]}
        assert (
            await rig.publish("message", target_of(asked), body="CANARY", rationale="Please", **same) == first
        )
        assert (await rig.publish("message", body="other", **same))["result"]["code"] == "OPERATION_ID_REUSED"
    assert first["result"]["requestIds"] == [approval["requestId"] for approval in rig.task.approvals]
    assert not rig.sim.posted
    assert rig.origins_of("CANARY") == [CALLER]
    rig.decide()
    async with rig.connected():
        await until(lambda: not rig.origins_of("CANARY"))
        retried = await rig.publish("message", body="CANARY", **same)
    assert retried["result"]["status"] == "executed"
    assert rig.link.of(Message) == [asked]
    assert [post.text for post in rig.sim.posted] == ["CANARY"]


@pytest.mark.parametrize("code", ["CONSENT_REJECTED", "CONSENT_EXPIRED", "MANDATE_ENDED", "FILE_CHANGED"])
async def test_a_parked_operation_that_cannot_run_ends_and_the_model_is_told(rig, code):
    rig.ask_first(action="file.create")
    rig.file(b"draft")
    async with rig.connected():
        await rig.publish("submit_file", target_of(await rig.hear()), filePath="report.bin")
    rig.decide(approve=code != "CONSENT_REJECTED")
    if code == "CONSENT_EXPIRED":
        rig.task.approvals[0]["status"] = "expired"
    elif code == "MANDATE_ENDED":
        rig.task.revoke()
    elif code == "FILE_CHANGED":
        rig.file(b"final")
    async with rig.connected():
        [told] = await until(lambda: rig.link.of(Message)[1:])
    assert code in told.text
    assert (len(rig.task.approvals), rig.sim.posted, rig.sim.blobs) == (1, [], {})
    assert not any(key.startswith("parked:") for key in rig.link.state)


async def test_the_news_of_an_operation_that_a_supervisor_asked_for_privately_is_private_too(rig):
    rig.ask_first(action="message.send")
    async with rig.connected():
        bens = await rig.hear_from(rig.ben)
        await rig.publish(
            "message", target_of(await rig.hear_from(rig.ada, chat=bens.chat, mention=True)), body="x"
        )
        rig.decide()
        await until(lambda: rig.link.of(Message)[2:])
    assert [message.hidden for message in rig.link.of(Message)] == ["nothing", "exchange", "exchange"]
