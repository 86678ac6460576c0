"""A turn under a Task's signed mandate: its start, the files it reads, Hermes's tools, and its cost."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from ..port import (
    Attachment,
    Link,
    NeedsConsent,
    Operation,
    Origin,
    Permitted,
    Refused,
    Spent,
    Target,
    Unavailable,
)
from . import requests
from .bookkeeper import Bookkeeper, cost
from .guard import Guard, Permit
from .parking import Parked, Parking
from .receipts import Attestation
from .relay import Relay
from .routes import FileHandle, TaskRoute, task_chat
from .rows import MEMORY, Rows
from .terms import Spend, Volume
from .verdicts import Denied, NeedsApproval
from .wire import Json, clip, stable_id


class Turns:
    def __init__(
        self,
        relay: Relay,
        guard: Guard,
        parking: Parking,
        books: Bookkeeper,
        prices: Mapping[str, Spend],
        link: Link,
    ) -> None:
        self._relay = relay
        self._guard = guard
        self._parking = parking
        self._books = books
        self._prices = prices
        self._link = link
        self._rows = Rows(link)
        self._tokens: defaultdict[str, defaultdict[str, Counter[str]]] = defaultdict(
            lambda: defaultdict(Counter)
        )

    async def may_start(self, route: TaskRoute) -> Permitted | Refused:
        task = await self._relay.task(route.task)
        verdict = await self._guard.check(
            task, route.thread or task.main_thread, requests.to_start_turn(task)
        )
        may_change = not (isinstance(verdict, Permit) or task.why_ended(self._link.now()))
        waiting = f"Instructions in Task {task.id} wait for a mandate that allows work ({verdict})."
        self._link.warn(f"mandate:{task.id}", waiting if may_change else None)
        return Permitted() if isinstance(verdict, Permit) else Refused(str(verdict), may_change)

    async def may_run(
        self, route: TaskRoute, caller: Target, operation: Operation
    ) -> Permitted | NeedsConsent | Refused:
        async with self._guard.locks[route.task]:
            task = await self._relay.task(route.task)
            thread = route.thread or task.main_thread
            request = requests.to_run(task, operation, self._prices.get(operation.tool))
            row = f"call:{request.operation_id}"
            if await self._rows.get(row):
                return Refused("OPERATION_ALREADY_RAN")
            match await self._guard.check(task, thread, request):
                case Permit() as permit:
                    await self._guard.charge(permit)
                    await self._rows.save({row: {"thread": thread, "at": self._link.now()}}, MEMORY)
                    return Permitted()
                case NeedsApproval():
                    parked = Parked(thread=thread, request=request, caller=caller, call=operation.id)
                    await self._parking.park(task.id, parked, operation.origin)
                    return NeedsConsent()
                case denied:
                    return Refused(str(denied))

    async def ran(self, route: TaskRoute, operation: Operation, succeeded: bool) -> None:
        operation_id = requests.call_id(route.task, operation)
        if call := await self._rows.get(f"call:{operation_id}"):
            duration = max(0, round((self._link.now() - call["at"]) * 1000))
            metrics: list[Json] = [{"metric": "duration_ms", "durationMs": duration}]
            if price := self._prices.get(operation.tool):
                metrics.append({"metric": "money", **price.dump()})
            costs = tuple(
                cost(operation_id, index, provider=operation.tool, **metric)
                for index, metric in enumerate(metrics)
            )
            result = {"tool": operation.tool, "succeeded": succeeded}
            attestation = Attestation.of(route.task, operation_id, requests.TOOL, result, costs)
            await self._books.record(attestation, call["thread"], {})

    async def permit_reading(
        self, route: TaskRoute, attachment: Attachment, handle: FileHandle
    ) -> Attestation:
        """Charges the read, and returns what to attest once it is done."""
        async with self._guard.locks[route.task]:
            task = await self._relay.task(route.task)
            thread, request = route.thread or task.main_thread, requests.to_read(task, handle.descriptor)
            match await self._guard.check(task, thread, request):
                case Permit() as permit:
                    await self._guard.charge(permit)
                    await self._parking.release(task.id, request.operation_id)
                    return Attestation.of(task.id, request.operation_id, request.action, attachment.id)
                case NeedsApproval():
                    parked = Parked(thread=thread, request=request, caller=handle.question, file=attachment)
                    await self._parking.park(task.id, parked, Origin(task_chat(task.id)))
                    raise Unavailable("reading it needs consent, which has been asked for")
                case denied:
                    raise Unavailable(f"the Task's mandate forbids reading it: {denied}")

    async def was_read(self, route: TaskRoute, attestation: Attestation) -> None:
        row = f"read:{attestation.operation_id}"
        if not await self._rows.get(row):
            await self._books.record(attestation, str(route.thread), {row: True}, MEMORY)

    def spent(self, turn: str, spent: Spent) -> None:
        self._tokens[turn][spent.model].update(
            inputTokens=spent.input_tokens, outputTokens=spent.output_tokens
        )

    async def ended(self, turn: str, route: TaskRoute) -> None:
        """Tokens count against a mandate's custom limit `tokens`, from the next operation on."""
        if not (by_model := self._tokens.pop(turn, None)):
            return
        operation_id = stable_id(f"turn:{route.task}:{turn}")
        async with self._guard.locks[route.task]:
            task = await self._relay.task(route.task)
            if isinstance(terms := self._guard.terms(task), Denied):
                return
            total = sum(tokens.total() for tokens in by_model.values())
            await self._guard.count(terms, operation_id, Volume(custom={"tokens": total}))
        about = {"provider": "hermes", **({"relatedEventId": route.event} if route.event else {})}
        costs = tuple(
            cost(operation_id, index, metric="tokens", model=clip(model, 160) or "unknown", **about, **tokens)
            for index, (model, tokens) in enumerate(by_model.items())
        )
        attestation = Attestation.of(task.id, operation_id, requests.TURN, route.event, costs)
        await self._books.record(attestation, route.thread or task.main_thread, {})
