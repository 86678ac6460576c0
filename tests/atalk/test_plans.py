"""Working on a plan with colleagues, and reading back in a Task."""

import json

import pytest
from hermes_troupe.platforms.port import Message, Permitted
from hermes_troupe.platforms.simulators.atalk_people import new_id, when
from support.atalk import SdkParty, target_of
from support.link import until


def plan(rig, version, ours="executing", bens="executing"):
    rig.plan_id = getattr(rig, "plan_id", None) or new_id()
    steps = ("Count", ours, rig.bot), ("Order", bens, rig.ben)
    return rig.task.plan(rig.actors["Ada"], f"v{version}", *steps, plan_id=rig.plan_id, version=version)


async def test_a_step_is_merged_into_the_plan_as_it_is_once_approved(rig):
    rig.ask_first(action="plan.update")
    plan(rig, 1)
    async with rig.connected():
        here = target_of(await rig.link.event(Message))
        assert "step-1, step-2" in (await rig.tool("step", here, stepId="x", status="completed"))["error"]
        await rig.tool("step", here, stepId="step-1", status="completed")
        plan(rig, 2, bens="blocked")
        rig.decide()
        await until(lambda: rig.published("plan"))
        (shown,) = (await rig.tool("open", here))["plans"]
    with SdkParty(rig.sim, "Ben") as ben:
        merged = [event["content"] for event in ben.events(rig.task) if event["content"]["kind"] == "plan"][
            -1
        ]
    assert (merged["planId"], merged["planVersion"], len(rig.task.approvals)) == (rig.plan_id, 3, 1)
    assert [(step["title"], step["status"]) for step in merged["steps"]] == [
        ("Count", "completed"),
        ("Order", "blocked"),
    ]
    assert shown["steps"][1]["assignedHandles"] == ["@ben"]


async def test_a_republished_step_runs_once_and_a_reopened_one_again(rig):
    async with rig.connected():
        for version, ours in enumerate(["executing", "executing", "completed", "executing"], 1):
            plan(rig, version, ours)
            await rig.hear()
    asked = [event.text.partition("\n")[0] for event in rig.link.events if event.text.startswith("Plan")]
    assert asked == ["Plan: v1", "Plan: v4"]


async def test_earlier_messages_come_in_pages_and_the_mandate_with_its_use(rig):
    for n in range(30):
        rig.sim.say(rig.chat, rig.ben, f"line {n} " + "x" * 1000)
    rig.grant(volumeLimits={"maxMessages": 5})
    async with rig.connected():
        here = target_of(await rig.hear())
        await rig.tool("message", here, body="On it")
        later = await rig.tool("read", here)
        earlier = await rig.tool("read", here, before=later["next"])
        mandate = (await rig.tool("open", here))["mandate"]
    texts = [line["text"][:7].strip() for line in earlier["messages"] + later["messages"]]
    assert (texts[:30], texts[-1], earlier["next"]) == ([f"line {n}" for n in range(30)], "On it", None)
    assert len(json.dumps(later)) < 21_000
    assert (mandate["volumeLimits"]["maxMessages"], mandate["used"]["volume"]["messages"]) == (5, 1)


async def test_a_deliverable_needs_no_file_tool_and_its_approver_sees_the_file(rig):
    rig.ask_first(action="deliverable.submit")
    async with rig.connected():
        here = target_of(await rig.hear())
        value = (await rig.tool("submit_file", here, name="parts.csv", content="sku\n螺丝\n"))["result"][
            "value"
        ]
        ids = {key: value[key] for key in value if key.startswith("artifact")}
        await rig.tool("deliverable", here, **ids, acceptanceCriteria=["All parts"])
        unknown = await rig.tool(
            "deliverable", here, **ids | {"artifactVersionId": new_id()}, acceptanceCriteria=["x"]
        )
    with SdkParty(rig.sim, "Ben") as ben:
        (descriptor,) = rig.published("artifact_version")[0]["attachments"]
        assert ben.run(ben.agent.download_attachment(descriptor)).decode() == "sku\n螺丝\n"
    assert ["parts.csv (version 1)" in each["summary"] for each in rig.published("approval_request")] == [
        True
    ]
    assert (descriptor["mimeType"], unknown["error"][:12]) == ("text/csv", "UNKNOWN_FILE")


@pytest.mark.parametrize("deadline", ["2027-01-05 17:00:00+0800", "20270105T090000Z", "2027-01-05T09:00Z"])
async def test_only_times_and_ids_that_the_apps_can_parse_are_sent(rig, deadline):
    fields = {
        "planVersion": 1,
        "summary": "s",
        "steps": [{"id": "a", "title": "t", "status": "blocked", "deadline": deadline}],
    }
    async with rig.connected():
        bad = await rig.publish("plan", planId="12345678-1234-1234-1234-123456789012", **fields)
        await rig.publish("plan", **fields)
    assert bad["error"].startswith("INVALID_FIELD planId")
    assert [each["steps"][0]["deadline"] for each in rig.published("plan")] == ["2027-01-05T09:00:00.000Z"]


async def test_an_expired_mandate_does_not_hide_a_fresh_one(rig):
    rig.grant(revision=3, supersedesTermsHash="A" * 86, validFrom=when(-900), validUntil=when(-60))
    expired = rig.task.mandates[-1]
    rig.grant()
    rig.task.mandates.insert(0, expired)
    async with rig.connected():
        assert await rig.connector.may_start(target_of(await rig.hear())) == Permitted()


async def test_a_new_version_keeps_the_plans_id_and_lengths_count_as_in_the_apps(rig):
    plan(rig, 1)
    async with rig.connected():
        for title in ("😀" * 300, "😀" * 250):
            await rig.publish(
                "plan", planVersion=2, summary="s", steps=[{"id": "a", "title": title, "status": "blocked"}]
            )
    assert [(each["planId"], len(each["steps"][0]["title"])) for each in rig.published("plan")] == [
        (rig.plan_id, 250)
    ]
