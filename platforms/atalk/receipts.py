"""A signed statement that an operation took place, linked to the Task's previous receipt."""

from typing import Any, Self

from ...crypto.signatures import digest, sign
from .wire import Identity, Json, Wire, instant, stable_id


class Attestation(Wire):
    """What a receipt will say, whichever receipt it comes to follow."""

    task: str
    operation_id: str
    payload_hash: str
    costs: tuple[Json, ...]

    @classmethod
    def of(cls, task: str, operation_id: str, action: str, result: Any, costs: tuple[Json, ...] = ()) -> Self:
        payload = {"operationId": operation_id, "action": action, "result": result, "costs": costs}
        return cls(task=task, operation_id=operation_id, payload_hash=digest(payload), costs=costs)

    def signed(self, me: Identity, previous_hash: str | None, now: float) -> Json:
        receipt = {
            "version": 1,
            "receiptId": receipt_id(self.operation_id),
            "workroomId": self.task,
            "actorPeerId": me.peer.id,
            "signingPublicKey": me.keys.signing_public_key,
            "event": "cost_recorded" if self.costs else "event_appended",
            "idempotencyKey": f"effect-{self.operation_id}",
            "payloadHash": self.payload_hash,
            "previousReceiptHash": previous_hash,
            "outcome": "recorded",
            "occurredAt": instant(now),
        }
        return {"receipt": receipt, "signature": sign(receipt, me.keys.signing_secret_key)}


def receipt_id(operation_id: str) -> str:
    return stable_id(f"{operation_id}:receipt")
