"""One aTalk Task: what the relay enforces in it, and what its members' apps can do."""

import threading
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from .atalk_people import Actor, Json, insist, is_signed, new_id, sha512, when

ACTIONS = ["message.send", "plan.update", "file.read", "file.create", "deliverable.submit"]
YEAR = 365 * 86_400

_BINDING = ("mandateId", "revision", "workroomId", "principalPeerId", "actorPeerId", "issuedByPeerId")


class Workroom:
    """`peers` is the relay's directory, and `roles` holds the present members. Safe from any thread."""

    def __init__(
        self, task_id: str, owner: Actor, roles: Mapping[str, str], peers: Mapping[str, Json], purpose: Json
    ) -> None:
        self.id, self.thread = task_id, new_id()
        self.owner = owner
        self.roles = dict(roles)
        self.status = "executing"
        self.deadline: str | None = None
        self.records: list[Json] = []
        self.mandates: list[Json] = []
        self.approvals: list[Json] = []
        self.receipts: list[Json] = []
        self._peers = peers
        self._purpose = {"version": 1, **purpose}
        self._left: dict[str, str] = {}
        self._done: dict[tuple[str, str], tuple[Json, Json]] = {}
        self._lock = threading.RLock()
        self._epoch = 0
        self._descriptor = self._seal(owner, self._purpose)

    # The relay

    def detail(self, viewer: str) -> Json:
        with self._lock:
            return {
                "workroom": {
                    "id": self.id,
                    "status": self.status,
                    **({"deadline": self.deadline} if self.deadline else {}),
                    "currentKeyEpoch": self._epoch,
                    "descriptorEnvelope": self._descriptor,
                    "descriptorHash": sha512(self._descriptor),
                },
                "membership": self._membership(viewer),
                "members": [
                    {"membership": self._membership(p), "peer": self._peers[p]}
                    for p in self._left | self.roles
                ],
                "threads": [
                    {"id": self.thread, "kind": "general", "createdAt": self._descriptor["createdAt"]}
                ],
                "latestMandates": list(self.mandates),
                "approvals": list(self.approvals),
                "latestReceiptHash": self._head(),
                "latestEventSequence": len(self.records),
            }

    def append_event(self, actor: str, body: Json) -> tuple[Json, bool]:
        """The record, and whether it is new."""
        event, envelope = body["event"], dict(body["event"]["envelope"])
        with self._lock:
            if record := self._replay(actor, event["idempotencyKey"], body):
                return record, False
            self._admit(actor)
            signature, wraps = envelope.pop("senderSignature"), envelope["wrappedKeys"]
            insist(is_signed(envelope, signature, self._peers[actor]), "INVALID_ENVELOPE_SIGNATURE", 400)
            insist(envelope["keyEpoch"] == self._epoch, "WORKROOM_KEY_EPOCH_CHANGED")
            insist(
                {wrap["recipientPeerId"] for wrap in wraps} == set(self.roles), "ENVELOPE_RECIPIENT_MISMATCH"
            )
            insist((actor, envelope["envelopeId"]) not in self._done, "WORKROOM_ENVELOPE_REUSED")
            record = self.inject(body)
            self._done[actor, event["idempotencyKey"]] = self._done[actor, envelope["envelopeId"]] = (
                body,
                record,
            )
            if event["kind"] == "approval_request":
                self._open_approval(event, body["projection"])
            return record, True

    def inject(self, body: Json) -> Json:
        """Add a record with no checks, as a faulty or hostile relay might."""
        names = ("handle", "signingPublicKey", "encryptionPublicKey")
        with self._lock:
            snapshot = [
                {"peerId": p, "peerType": self._peers[p]["type"], "role": role}
                | {n: self._peers[p][n] for n in names}
                for p, role in self.roles.items()
            ]
            self.records.append({"membershipSnapshot": snapshot, **body, "sequence": len(self.records) + 1})
            return self.records[-1]

    def append_receipt(self, actor: str, signed: Json) -> None:
        receipt = signed["receipt"]
        with self._lock:
            if not self._replay(actor, receipt["idempotencyKey"], signed):
                self._admit(actor)
                insist(
                    is_signed(receipt, signed["signature"], self._peers[actor]),
                    "INVALID_RECEIPT_SIGNATURE",
                    400,
                )
                insist(receipt["previousReceiptHash"] == self._head(), "RECEIPT_CHAIN_CONFLICT")
                self.receipts.append(signed)
                self._done[actor, receipt["idempotencyKey"]] = signed, signed

    # The members

    def seal_event(self, actor: Actor, kind: str, projection: Json | None = None, **fields: Any) -> Json:
        envelope = self._seal(actor, {"version": 1, "kind": kind, **fields})
        event = {
            "eventId": envelope["envelopeId"],
            "workroomId": self.id,
            "threadId": fields.get("threadId", self.thread),
            "actorPeerId": actor.id,
            "kind": kind,
            "envelope": envelope,
            "idempotencyKey": f"event-{envelope['envelopeId']}",
            "createdAt": envelope["createdAt"],
        }
        return {"event": event} | ({"projection": {"kind": kind, **projection}} if projection else {})

    def publish(self, actor: Actor, kind: str, projection: Json | None = None, **fields: Any) -> str:
        with self._lock:
            record, _ = self.append_event(actor.id, self.seal_event(actor, kind, projection, **fields))
        return str(record["event"]["eventId"])

    def plan(
        self, actor: Actor, summary: str, *steps: tuple[str, str, str], plan_id: str = "", version: int = 1
    ) -> str:
        """Each step is a title, a status, and the id of its assignee."""
        listed = [
            {
                "id": f"step-{n}",
                "title": title,
                "status": status,
                "assignedPeerIds": [to],
                "dependsOnStepIds": [],
            }
            for n, (title, status, to) in enumerate(steps, 1)
        ]
        projection = {"id": plan_id or new_id(), "version": version}
        return self.publish(
            actor,
            "plan",
            projection,
            planId=projection["id"],
            planVersion=version,
            summary=summary,
            steps=listed,
        )

    def mention(self, peer_id: str, intent: str = "direct") -> Json:
        peer = self._peers[peer_id]
        return {"peerId": peer_id, "handle": peer["handle"], "peerType": peer["type"], "intent": intent}

    def read(self, record: Json) -> Json:
        return self.owner.open_group(record["event"]["envelope"], self._peers[record["event"]["actorPeerId"]])

    def contents(self, kind: str, author: str) -> list[Json]:
        return [
            self.read(r)
            for r in self.records
            if (r["event"]["kind"], r["event"]["actorPeerId"]) == (kind, author)
        ]

    def set_role(self, peer_id: str, role: str | None) -> None:
        """None removes the member. Joining and leaving raise the key epoch."""
        with self._lock:
            before = set(self.roles)
            if role:
                self.roles[peer_id] = role
            else:
                self._left[peer_id] = self.roles.pop(peer_id)
            if set(self.roles) != before:
                self._epoch += 1
                self._descriptor = self._seal(self.owner, self._purpose)

    def grant(self, agent: str, **changes: Any) -> Json:
        """The owner signs a mandate, by default for all five actions. It replaces a live one."""
        owner, members = self.owner, list(self.roles)
        files = {
            "resource": "workroom.attachments",
            "permissions": ["read", "write"],
            "allowedRecipientPeerIds": members,
        }
        terms = dict(zip(_BINDING, (new_id(), 1, self.id, owner.id, agent, owner.id), strict=True)) | {
            "version": 1,
            "purpose": self._purpose["objective"],
            "nonce": new_id(),
            "validFrom": when(-60),
            "validUntil": when(YEAR),
            "allowedParticipantPeerIds": members,
            "allowedActions": ACTIONS,
            "allowedData": [files],
            "allowedTools": [],
            "spendLimits": [],
            "delegation": {"allowed": False, "maxDepth": 0, "allowedDelegatePeerIds": []},
            "approvalThresholds": [],
            "endConditions": [{"id": "done", "type": "workroom_completed"}],
            **changes,
        }
        self.mandates = [view for view in self.mandates if "revocation" in view] + [
            {"mandate": self._record(terms)}
        ]
        return terms

    def threshold(self, **when: str) -> Json:
        """For `approvalThresholds`: the owner must approve whatever matches."""
        return {"id": "owner", "when": when, "requiredApprovals": 1, "approverPeerIds": [self.owner.id]}

    def revoke(self) -> None:
        view = self.mandates[-1]
        revocation = {
            "version": 1,
            "revocationId": new_id(),
            "mandateId": view["mandate"]["mandateId"],
            "revokedByPeerId": self.owner.id,
            "revokedAt": when(),
            "reasonCode": "manual",
        }
        view["revocation"] = {
            "signedRevocation": self.owner.signed("revocation", revocation),
            "revokerSigningPublicKey": self.owner.peer["signingPublicKey"],
        }

    def decide(self, approval: Json, actor: Actor, *, approve: bool) -> None:
        decision = {name: approval[name] for name in ("requestId", "workroomId", "requestCiphertextHash")} | {
            "version": 1,
            "decisionId": new_id(),
            "decidedByPeerId": actor.id,
            "decision": "approve" if approve else "reject",
            "decidedAt": when(),
        }
        with self._lock:
            signed = actor.signed("decision", decision)
            approval["decisions"].append(
                {"signedDecision": signed, "signingPublicKey": actor.peer["signingPublicKey"]}
            )
            if not approve:
                approval["status"], self.status = "rejected", "blocked"
            elif len(approval["decisions"]) >= approval["requiredApprovals"]:
                approval["status"], self.status = "approved", "executing"

    def attest(self, actor: Actor) -> None:
        """Another member extends the chain of receipts."""
        with self._lock:
            receipt = {
                "actorPeerId": actor.id,
                "idempotencyKey": new_id(),
                "previousReceiptHash": self._head(),
            }
            self.append_receipt(actor.id, actor.signed("receipt", receipt))

    def chain_is_sound(self) -> bool:
        return all(
            is_signed(this["receipt"], this["signature"], self._peers[this["receipt"]["actorPeerId"]])
            and this["receipt"]["previousReceiptHash"] == (sha512(before) if before else None)
            for before, this in pairwise([{}, *self.receipts])
        )

    def _record(self, terms: Json) -> Json:
        signed = {"mandate": terms, "signedAt": when()}
        signed["signature"] = self.owner.sign(signed)
        readers = [self.owner.peer, self._peers[terms["actorPeerId"]]]
        envelope = self.owner.seal_group(
            signed, readers, mandateId=terms["mandateId"], revision=terms["revision"]
        )
        public = {name: terms[name] for name in (*_BINDING, "validFrom", "validUntil")}
        public |= {"termsHash": sha512(signed), "encryptedTermsHash": sha512(envelope)}
        return public | {
            "encryptedTermsEnvelope": envelope,
            "signedCommitment": self.owner.signed(
                "commitment", {"version": 1, **public, "committedAt": when()}
            ),
            "issuerSigningPublicKey": self.owner.peer["signingPublicKey"],
        }

    def _seal(self, actor: Actor, payload: Json) -> Json:
        members = [self._peers[peer_id] for peer_id in sorted(self.roles)]
        return actor.seal_group(payload, members, workroomId=self.id, keyEpoch=self._epoch)

    def _membership(self, peer_id: str) -> Json:
        joined = {
            "peerId": peer_id,
            "peerType": self._peers[peer_id]["type"],
            "joinedAt": self._descriptor["createdAt"],
        }
        return joined | (
            {"role": self.roles[peer_id]}
            if peer_id in self.roles
            else {"role": self._left[peer_id], "leftAt": when()}
        )

    def _head(self) -> str | None:
        return sha512(self.receipts[-1]) if self.receipts else None

    def _replay(self, actor: str, key: str, body: Json) -> Json | None:
        first, result = self._done.get((actor, key), (body, None))
        insist(first == body, "IDEMPOTENCY_KEY_REUSED")
        return result

    def _admit(self, actor: str) -> None:
        insist(self.roles.get(actor, "observer") != "observer", "WORKROOM_READ_ONLY", 403)
        insist(self.deadline is None or when() < self.deadline, "WORKROOM_DEADLINE_PASSED")
        # aTalk publishes no code for a write to a Task that has ended.
        insist(self.status not in ("completed", "cancelled", "expired"), "WORKROOM_CLOSED")

    def _open_approval(self, event: Json, projection: Json) -> None:
        self.status = "waiting_approval"
        self.approvals.append(
            {
                "requestId": projection["id"],
                "workroomId": self.id,
                "sourceEventId": event["eventId"],
                "requestedByPeerId": event["actorPeerId"],
                "requiredApprovals": projection["requiredApprovals"],
                "eligiblePeerIds": projection["eligiblePeerIds"],
                "requestCiphertextHash": event["envelope"]["ciphertextHash"],
                "requestEnvelope": event["envelope"],
                "status": "pending",
                "decisions": [],
            }
        )
