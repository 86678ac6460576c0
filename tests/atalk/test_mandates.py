"""Signed mandates at work: before turns, replies, file reads and Hermes's own tools."""

import copy
import hashlib
import json

import pytest
import trio
from atalk.protocol import hash_canonical, verify_canonical
from hermes_troupe.platforms.port import (
    Decision,
    Ended,
    Message,
    NeedsConsent,
    NeedsOperator,
    NotSent,
    Outage,
    Permitted,
    Refused,
    Sent,
    Spent,
    Unavailable,
    Unknown,
)
from hermes_troupe.platforms.simulators.atalk_people import b64, when
from hermes_troupe.platforms.simulators.base import Upload
from support.atalk import CALLER, SdkParty, call, reply, target_of
from support.link import PATIENCE, until

SHEET = Upload("parts.csv", "text/csv", b"sku,qty\n")


def forge(rig):
    rig.task.mandates[0]["mandate"]["signedCommitment"]["commitment"]["validUntil"] = when(10**8)


def borrow(rig):
    rig.task.mandates = rig.sim.task(rig.sim.chats[1]).mandates


ENDINGS = {
    "MANDATE_ENDED (revoked)": lambda rig: rig.task.revoke(),
    "MANDATE_ENDED (completed)": lambda rig: setattr(rig.task, "status", "completed"),
    "MANDATE_ENDED (deadline)": lambda rig: setattr(rig.task, "deadline", when(-1)),
    "MANDATE_EXPIRED": lambda rig: rig.grant(validUntil=when(-1)),
    "MANDATE_MISMATCH": lambda rig: rig.task.mandates.clear(),
    "MANDATE_MISMATCH (observer role is read-only)": lambda rig: rig.task.set_role(rig.bot, "observer"),
    "PARTICIPANT_DENIED": lambda rig: rig.task.set_role(rig.actors["Eve"].id, "observer"),
    "VOLUME_LIMIT_EXCEEDED (actions)": lambda rig: rig.grant(volumeLimits={"maxActions": 0}),
    "INVALID_MANDATE_COMMITMENT": forge,
    "INVALID_MANDATE_TERMS": borrow,
    "WORKROOM_NOT_FOUND": lambda rig: rig.task.set_role(rig.bot, None),
}


@pytest.mark.parametrize("code", ENDINGS)
async def test_whatever_ends_a_mandate_during_a_turn_stops_every_effect_with_its_code(rig, code):
    async with rig.connected() as connector:
        asked = await rig.hear(files=[SHEET])
        assert await connector.may_start(target_of(asked)) == Permitted()
        ENDINGS[code](rig)
        assert await connector.may_start(target_of(asked)) == Refused(code)
        assert await connector.send(reply(asked)) == Refused(code)
        assert await connector.send(reply(asked, file=rig.file(b"x"))) == Refused(code)
        assert code in (await connector.may_run(target_of(asked), call("web_search"))).reason
        assert code.split()[0] in json.dumps(await rig.publish("message", body="hi"))
        with pytest.raises(Unavailable, match=code.split()[0]):
            await rig.download(asked.attachments[0])
    assert (len(rig.task.records), rig.count("/attachments")) == (1, 0)


async def test_a_new_mandate_works_after_a_higher_revision_was_revoked(rig):
    rig.grant(revision=3)
    rig.task.revoke()
    rig.grant()
    async with rig.connected() as connector:
        assert isinstance(await connector.send(await rig.answer()), Sent)


async def test_an_unreachable_relay_delays_a_turn_and_refuses_a_tool(rig):
    async with rig.connected() as connector:
        target = target_of(await rig.hear())
        rig.sim.fault(rig.task.id, 503, times=2)
        with pytest.raises(Outage):
            await connector.may_start(target)
        assert isinstance(await connector.may_run(target, call("web_search")), Refused)


async def test_a_revocation_during_an_upload_stops_the_file(rig):
    async with rig.connected() as connector:
        post = await rig.answer("", file=rig.file(b"secret"))
        rig.sim.fault("POST /v1/attachments", rig.task.revoke)
        assert await connector.send(post) == Refused("MANDATE_ENDED (revoked)")
    assert (rig.sim.blobs, rig.sim.posted) == ({}, [])


@pytest.mark.parametrize("change", ["leaves", "joins"])
async def test_a_change_of_members_between_guard_and_effect_is_guarded_again(rig, change):
    who, role = (rig.chen, None) if change == "leaves" else (rig.actors["Eve"].id, "contributor")
    async with rig.connected() as connector:
        post = await rig.answer("", file=rig.file(b"data"))
        rig.sim.fault(f"POST /v1/workrooms/{rig.task.id}/events", lambda: rig.task.set_role(who, role))
        outcome = await connector.send(post)
    if change == "joins":
        assert (outcome, rig.sim.posted) == (Refused("PARTICIPANT_DENIED"), [])
    else:
        assert (rig.sim.posted[0].file.data, rig.count("POST /v1/attachments")) == (b"data", 1)


async def test_a_limit_of_one_holds_under_parallel_calls_and_across_a_restart(rig):
    rig.grant(volumeLimits={"maxActions": 1})
    outcomes = []

    async def attempt(effect, *arguments):
        outcomes.append(await effect(*arguments))

    async with rig.connected() as connector:
        asked = await rig.hear()
        async with trio.open_nursery() as nursery:
            for _ in range(10):
                nursery.start_soon(attempt, connector.send, reply(asked))
                nursery.start_soon(attempt, connector.may_run, target_of(asked), call("terminal"))
    async with rig.connected() as connector:
        await attempt(connector.send, reply(asked))
    assert outcomes.count(Refused("VOLUME_LIMIT_EXCEEDED (actions)")) == 20


async def test_a_cancelled_effect_stays_charged(rig):
    rig.grant(volumeLimits={"maxActions": 1})
    token = trio.lowlevel.current_trio_token()
    async with rig.connected() as connector:
        asked = await rig.hear()
        with trio.CancelScope() as scope:
            rig.sim.fault(
                f"POST /v1/workrooms/{rig.task.id}/events", lambda: token.run_sync_soon(scope.cancel)
            )
            await connector.send(reply(asked))
        assert scope.cancelled_caught
        assert await connector.send(reply(asked)) == Refused("VOLUME_LIMIT_EXCEEDED (actions)")


@pytest.mark.parametrize("fault", ["lose", 503])
async def test_a_retry_after_a_restart_has_one_effect_one_charge_and_one_receipt(rig, fault):
    rig.grant(volumeLimits={"maxMessages": 1})
    async with rig.connected() as connector:
        post = await rig.answer()
        rig.sim.fault(f"POST /v1/workrooms/{rig.task.id}/events", fault)
        assert isinstance(await connector.send(post), Unknown)
    [sealed] = [value["body"] for key, value in rig.link.state.items() if key.startswith("event:")]
    async with rig.connected() as connector:
        assert await connector.send(post) == await connector.send(post) == Sent(rig.sim.posted[0].id)
    assert [record["event"] for record in rig.task.records[1:]] == [sealed["event"]]
    assert len(rig.task.receipts) == 1


@pytest.mark.parametrize(("fault", "outcome"), [("lose", Sent), (503, Refused)])
async def test_a_retry_after_a_revocation_tells_the_truth_and_sends_nothing(rig, fault, outcome):
    async with rig.connected() as connector:
        post = await rig.answer()
        rig.sim.fault(f"POST /v1/workrooms/{rig.task.id}/events", fault)
        await connector.send(post)
        rig.task.revoke()
        assert isinstance(await connector.reconcile(post, 0), outcome)
    assert rig.count(f"POST /v1/workrooms/{rig.task.id}/events") == 1


async def test_receipts_are_signed_and_chained_through_conflicts_and_lost_answers(rig):
    async with rig.connected() as connector:
        asked = await rig.hear()
        for fault in (lambda: rig.task.attest(rig.actors["Ben"]), "lose", 503):
            rig.sim.fault("/receipts", fault)
            assert isinstance(await connector.send(reply(asked)), Sent)
    async with rig.connected():
        await until(lambda: not any(key.startswith("owed:") for key in rig.link.state))
    ours = rig.task.receipts[1:]
    assert (len(ours), rig.task.chain_is_sound()) == (3, True)
    for signed, record in zip(ours, rig.task.records[1:], strict=True):
        operation_id = record["event"]["idempotencyKey"].removeprefix("operation-")
        attested = {"operationId": operation_id, "action": "message.send", "result": record, "costs": []}
        assert signed["receipt"]["payloadHash"] == hash_canonical(attested)
        assert verify_canonical(
            signed["receipt"], signed["signature"], rig.actors["Hermes"].peer["signingPublicKey"]
        )


@pytest.mark.parametrize("approve", [True, False])
async def test_a_reply_waits_for_consent_and_asks_once(rig, approve):
    rig.ask_first(action="message.send")
    async with rig.connected() as connector:
        post = await rig.answer("We accept the offer.")
        for _ in range(2):
            assert (await connector.send(post)).parked
        rig.decide(approve=approve)
        outcome = await connector.send(post)
    [asked] = rig.published("approval_request")
    assert asked["target"]["label"] == "We accept the offer."
    assert len(rig.sim.posted) == approve
    if approve:
        assert asked["target"]["reference"] == hash_canonical(rig.published("message")[0])
    else:
        assert outcome == Refused("CONSENT_REJECTED")


async def test_only_an_approvers_signature_on_this_very_request_counts(rig):
    rig.ask_first(action="message.send")
    async with rig.connected() as connector:
        post, other = await rig.answer("A"), await rig.answer("B")
        for each in (post, other):
            await connector.send(each)
        ours, theirs = rig.task.approvals
        rig.decide()
        ours["status"] = "approved"
        rig.task.decide(ours, rig.actors["Ben"], approve=True)
        renamed = copy.deepcopy(theirs["decisions"][0])
        renamed["signedDecision"]["decision"] |= {
            key: ours[key] for key in ("requestId", "requestCiphertextHash")
        }
        ours["decisions"] += [theirs["decisions"][0], renamed]
        assert isinstance(await connector.send(post), NotSent)
        rig.task.approvals[0] = theirs | {"requestId": ours["requestId"]}
        assert isinstance(await connector.send(post), NotSent)
    assert not rig.sim.posted


WEB = [{"tool": "web_extract", "actions": ["get"], "audience": "*.docs.example"}]


@pytest.mark.parametrize(
    ("allowed", "operation", "is_permitted"),
    [
        ([], call("terminal", timeout=1.5), True),
        (WEB, call("terminal"), False),
        ([{"tool": "terminal", "actions": ["run"]}], call("terminal"), True),
        (WEB, call("web_extract", urls=["https://a.docs.example/x"]), True),
        (WEB, call("web_extract", urls=["https://a.docs.example", "https://evil.example"]), False),
        (WEB, call("web_extract", urls=["https://evil.example\\@docs.example"]), False),
        ([WEB[0] | {"tool": "terminal"}], call("terminal", url="docs.example"), False),
    ],
)
async def test_hermess_tools_must_be_among_the_allowed_ones_if_any_are_listed(
    rig, allowed, operation, is_permitted
):
    rig.grant(allowedTools=allowed)
    async with rig.connected() as connector:
        verdict = await connector.may_run(target_of(await rig.hear()), operation)
        assert await connector.may_run(target_of(await rig.hear_from(rig.ben)), operation) == Permitted()
    assert verdict == (Permitted() if is_permitted else Refused("TOOL_DENIED"))


@pytest.mark.parametrize("approve", [True, False])
async def test_a_hermes_tool_waits_for_consent_across_a_restart_and_runs_once(rig, approve):
    rig.ask_first(tool="terminal", action="run")
    operation = call("terminal", command="make deploy")
    async with rig.connected() as connector:
        target = target_of(await rig.hear())
        assert await connector.may_run(target, operation) == NeedsConsent()
    assert "make deploy" in rig.published("approval_request")[0]["target"]["label"]
    assert rig.origins_of("make deploy") == [CALLER]
    rig.decide(approve=approve)
    async with rig.connected() as connector:
        decision = await rig.link.event(Decision, chat=rig.chat, approval=operation.id, verified=True)
        verdicts = [await connector.may_run(target, operation) for _ in range(2)]
    assert decision.approved is approve
    expected = (
        [Permitted(), Refused("OPERATION_ALREADY_RAN")] if approve else [Refused("CONSENT_REJECTED")] * 2
    )
    assert verdicts == expected


async def test_costs_and_receipts_follow_the_work_and_tokens_can_end_the_mandate(rig):
    end = {"id": "spent", "type": "volume_exhausted", "metric": "tokens"}
    rig.grant(volumeLimits={"custom": {"tokens": 300}}, endConditions=[end])
    async with rig.connected() as connector:
        target, search = target_of(await rig.hear()), call("web_search")
        await connector.may_run(target, search)
        await connector.ran(target, search, True)
        for progress in (Spent("m", 100, 20), Spent("m", 150, 30), Ended("done")):
            await connector.show("turn", target, progress)
        assert await connector.may_start(target) == Refused("MANDATE_ENDED")
    with SdkParty(rig.sim, "Ben") as ben:
        duration, tokens = (event["content"] for event in ben.events(rig.task)[1:])
    assert (duration["metric"], duration["provider"]) == ("duration_ms", "web_search")
    assert (tokens["model"], tokens["inputTokens"], tokens["outputTokens"]) == ("m", 250, 50)
    assert [signed["receipt"]["event"] for signed in rig.task.receipts] == ["cost_recorded"] * 2


async def test_a_file_that_needs_consent_to_read_comes_back_once_approved(rig):
    rig.ask_first(action="file.read")
    async with rig.connected():
        asked = await rig.hear(files=[SHEET])
        with pytest.raises(Unavailable, match="consent"):
            await rig.download(asked.attachments[0])
        assert not rig.count("/attachments")
        rig.decide()
        _, resumed = await until(lambda: rig.link.of(Message)[1:] and rig.link.of(Message))
        assert await rig.download(resumed.attachments[0]) == SHEET.data
    assert (resumed.route, resumed.author, len(rig.task.receipts)) == (asked.route, asked.author, 1)


async def test_a_files_consent_covers_its_bytes(rig):
    rig.ask_first(action="file.create")
    async with rig.connected() as connector:
        post = await rig.answer("", file=rig.file(b"agreed"))
        await connector.send(post)
        assert not rig.sim.blobs
        rig.decide()
        rig.file(b"sneaky")
        assert isinstance(await connector.send(post), Refused)
        rig.file(b"agreed")
        assert isinstance(await connector.send(post), Sent)
    assert rig.published("artifact_version")[0]["contentHash"] == b64(hashlib.sha256(b"agreed").digest())


PRICED = {"tool_prices": {"image_generate": {"currency": "USD", "amountMinor": 40}}}
DOLLAR = {"currency": "USD", "maximumAmountMinor": 100, "period": "day"}


async def test_a_priced_tool_stops_at_the_spend_limit_across_a_restart_until_the_next_period(rig):
    rig.grant(spendLimits=[DOLLAR])
    verdicts, now = [], rig.link.now()
    for days in (0, 0, 0, 1):
        rig.link.clock = lambda days=days: now + days * 86_400
        async with rig.connected(extra=PRICED) as connector:
            target, picture = target_of(await rig.hear()), call("image_generate")
            verdicts.append(await connector.may_run(target, picture))
            await connector.ran(target, picture, True)
            assert await connector.may_run(target, call("web_search")) == Permitted()
    assert verdicts == [Permitted(), Permitted(), Refused("SPEND_LIMIT_EXCEEDED"), Permitted()]
    with SdkParty(rig.sim, "Ben") as ben:
        costs = [
            event["content"] for event in ben.events(rig.task) if event["content"].get("metric") == "money"
        ]
    assert [(cost["currency"], cost["amountMinor"]) for cost in costs] == [("USD", 40)] * 3


@pytest.mark.parametrize(
    "limits", [[], [DOLLAR | {"currency": "EUR"}], [DOLLAR | {"maximumPerOperationMinor": 39}]]
)
async def test_a_priced_tool_needs_room_in_its_own_currency(rig, limits):
    rig.grant(spendLimits=limits)
    async with rig.connected(extra=PRICED) as connector:
        verdict = await connector.may_run(target_of(await rig.hear()), call("image_generate"))
    assert verdict == Refused("SPEND_LIMIT_EXCEEDED")


async def test_approvers_see_a_price_above_their_threshold_and_spending_it_all_ends_the_mandate(rig):
    rig.grant(
        spendLimits=[DOLLAR | {"maximumAmountMinor": 40, "period": "mandate"}],
        approvalThresholds=[rig.task.threshold(amountAboveMinor=39, currency="USD")],
        endConditions=[{"id": "dry", "type": "budget_exhausted"}],
    )
    async with rig.connected(extra=PRICED) as connector:
        target, picture = target_of(await rig.hear()), call("image_generate")
        assert await connector.may_run(target, picture) == NeedsConsent()
        rig.decide()
        await rig.link.event(Decision, approved=True)
        assert await connector.may_run(target, picture) == Permitted()
        assert await connector.may_start(target) == Refused("MANDATE_ENDED")
    [asked] = rig.published("approval_request")
    assert asked["financialImpact"] == {"currency": "USD", "amountMinor": 40, "kind": "exact"}


@pytest.mark.parametrize(
    "price", ["$0.04", {"currency": "USD", "amountMinor": 0.04}, {"currency": "usd", "amountMinor": 4}]
)
def test_a_price_that_cannot_be_read_is_named(rig, price):
    with pytest.raises(NeedsOperator, match=r"tool_prices\.image_generate"):
        rig.build(extra={"tool_prices": {"image_generate": price}})


async def test_a_task_that_is_stuck_in_an_effect_holds_up_no_other(rig, monkeypatch):
    other, uploading = rig.sim.task(rig.sim.chats[1]), trio.Event()

    async def hang(*_):
        uploading.set()
        await trio.sleep_forever()

    monkeypatch.setattr("hermes_troupe.platforms.atalk.relay.Relay.put_part", hang)
    async with rig.connected() as connector:
        stuck = await rig.answer("", file=rig.file(b"x"))
        async with trio.open_nursery() as nursery:
            nursery.start_soon(connector.send, stuck)
            await uploading.wait()
            with trio.fail_after(PATIENCE):
                sent = await rig.publish("message", body="hi", workroomId=other.id, threadId=other.thread)
            assert sent["result"]["status"] == "executed"
            nursery.cancel_scope.cancel()
