"""Protocol vectors whose expected values come from the official SDK. ATALK_VECTORS names another file."""

import json
import os
import random
import time
from pathlib import Path

import pytest
from atalk.workrooms import _evaluate_mandate
from hermes_troupe.crypto import boxes
from hermes_troupe.crypto.signatures import canonical, decode, digest, has_digest, sign, verify
from hermes_troupe.platforms.atalk import envelopes
from hermes_troupe.platforms.atalk.consent import approvers, consent_id
from hermes_troupe.platforms.atalk.descriptors import Descriptor
from hermes_troupe.platforms.atalk.envelopes import open_direct, seal_direct
from hermes_troupe.platforms.atalk.mandates import terms_in_force
from hermes_troupe.platforms.atalk.receipts import Attestation
from hermes_troupe.platforms.atalk.records import verify_record
from hermes_troupe.platforms.atalk.tasks import Task
from hermes_troupe.platforms.atalk.terms import Request, Terms
from hermes_troupe.platforms.atalk.texts import read_directed
from hermes_troupe.platforms.atalk.usage import Usage, bucket
from hermes_troupe.platforms.atalk.verdicts import Denied, evaluate
from hermes_troupe.platforms.atalk.wire import Identity, Rejected, seconds, stable_id, without

VECTORS = json.loads(
    Path(os.environ.get("ATALK_VECTORS") or Path(__file__).with_name("vectors.json")).read_bytes()
)
IDENTITIES = {name: Identity.parse(value) for name, value in VECTORS["identities"].items()}
BOT = IDENTITIES["bot"]


def cases(name):
    return pytest.mark.parametrize("case", VECTORS.get(name, []), ids=lambda case: case["id"])


def check(case, compute, shape=lambda expected: expected):
    if "error" in case["expect"]:
        with pytest.raises(Rejected):
            compute()
    else:
        assert compute() == shape(case["expect"])


def is_portable(value):
    if isinstance(value, dict):
        return all(map(is_portable, [*value, *value.values()]))
    if isinstance(value, list):
        return all(map(is_portable, value))
    if isinstance(value, str):
        return not any(0xD800 <= ord(character) <= 0xDFFF for character in value)
    return not isinstance(value, float) and abs(value or 0) < 2**53


@cases("canonical")
def test_canonical(case):
    value, keys = json.loads(case["json"]), IDENTITIES["owner"].keys
    if not is_portable(value):
        with pytest.raises(ValueError, match=r"integers|surrogates"):
            canonical(value)
        return
    assert canonical(value).decode() == case["js"]
    assert has_digest(value, case["hash"])
    assert verify(value, case["signature"], keys.signing_public_key)
    if case["js"] == case["sdk"]:
        assert (digest(value), sign(value, keys.signing_secret_key)) == (case["hash"], case["signature"])


def test_keys_outside_identifiers_sort_as_on_node():
    assert "".join(json.loads(canonical(dict.fromkeys("a$ @/,_")))) == " _,@/$a"


@cases("stableUuid")
def test_stable_uuid(case):
    assert stable_id(case["seed"]) == case["expect"]


@cases("buckets")
def test_buckets(case):
    assert bucket(case["period"], seconds(case["now"])) == case["expect"]


@cases("dm")
def test_dm(case, monkeypatch):
    sender, envelope = IDENTITIES[case["sender"]], case["envelope"]
    monkeypatch.setattr(boxes, "new_nonce", lambda: envelope["nonce"])
    monkeypatch.setattr(envelopes, "instant", lambda now: envelope["timestamp"])

    def read():
        text = open_direct(envelope, sender.peer, BOT)
        ids = envelope["conversation_id"], envelope["message_id"]
        assert seal_direct(sender, BOT.peer, *ids, text, 0) == envelope
        directed = read_directed(text)
        return {
            "plaintext": text,
            "directed": directed and without(without(directed.dump(), "kind"), "version"),
        }

    check(case, read)


@cases("attachments")
def test_attachments(case):
    def read():
        descriptor = Descriptor.parse(case["descriptor"])
        stored = dict(zip((part.id for part in descriptor.parts), map(decode, case["parts"]), strict=False))
        return b"".join(
            descriptor.open(box, [stored.get(part.id, b"") for part in box.parts]) for box in descriptor.boxes
        )

    check(case, read, lambda expected: decode(expected["plaintext"]))


@cases("events")
def test_events(case):
    membership = {**VECTORS["task"]["membership"], "role": case["currentRole"]}
    task = Task.parse({**VECTORS["task"], "membership": membership})

    def read():
        event = verify_record(case["record"], task, BOT)
        return (
            event.content,
            event.is_for_us,
            [m.peer_id for m in event.mentions],
            [s.id for s in event.steps],
        )

    def shape(expected):
        routing = expected["routing"]
        mentions, steps = routing["directMentions"], routing["assignedSteps"]
        return (
            expected["content"],
            routing["directedToMe"],
            [m["peerId"] for m in mentions],
            [s["id"] for s in steps],
        )

    check(case, read, shape)


@cases("decisions")
def test_decisions(case):
    terms, request = Terms.parse(VECTORS["mandates"][case["mandate"]]), Request.parse(case["request"])
    approved = {approval["thresholdId"]: approval["approverPeerIds"] for approval in case["approvals"]}
    verdict = evaluate(terms, request, IDENTITIES[case["acting"]].peer.id, approved, seconds(case["now"]))
    assert verdict.dump() == case["expect"]


def test_decisions_agree_with_the_sdk_when_the_cases_are_mixed():
    """The rules object in the same order, whichever of them apply together."""
    dice, decisions = random.Random(7), VECTORS.get("decisions", [])
    for _ in range(40 * len(decisions)):
        case, *others = dice.choices(decisions, k=4)
        mandate = {"validFrom": "2000-01-01T00:00:00Z", "validUntil": "2999-01-01T00:00:00Z"}
        mandate = VECTORS["mandates"][case["mandate"]] | mandate
        request = others[0]["request"] | others[1]["request"] | dice.choice([case, others[2]])["request"]
        acting, approvals = IDENTITIES[case["acting"]].peer.id, dice.choice(others)["approvals"]
        approved = {approval["thresholdId"]: approval["approverPeerIds"] for approval in approvals}
        verdict = evaluate(Terms.parse(mandate), Request.parse(request), acting, approved, time.time())
        assert verdict.dump() == _evaluate_mandate(mandate, request, acting, approvals)


@cases("consent")
def test_consent(case):
    request = Request.parse(case["request"])
    assert consent_id(request, case["mandateId"], case["revision"], case["thresholdId"]) == case["expect"]


@cases("guards")
def test_guards(case):
    request, now = Request.parse(case["request"]), seconds(case["now"])

    def guard():
        task = Task.parse({**VECTORS["task"], **case["taskPatch"]})
        terms = terms_in_force(task, BOT, request.mandate_id, now)
        if isinstance(terms, Denied):
            return without(terms.dump(), "detail")
        stored = case["usage"].get(terms.key, {})
        charged = request.operation_id in stored.get("completedOperations", {})
        counted = Usage.parse(stored).applied_to(request, terms, now, charged=charged)
        verdict = evaluate(terms, counted, BOT.peer.id, approvers(task, BOT, terms, request, now), now)
        return without(verdict.dump(), "detail")

    check(case, guard, lambda expected: without(expected, "detail"))


@cases("receipts")
def test_receipts(case):
    request, result = case["request"], case["result"]
    attestation = Attestation.of(
        request["workroomId"],
        request["operationId"],
        request["action"],
        result.get("value"),
        result.get("costs", ()),
    )
    signed = attestation.signed(BOT, case["previousReceiptHash"], seconds(case["now"]))
    assert (signed, digest(signed)) == (case["expect"], case["chainHash"])
