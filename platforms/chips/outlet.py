"""Writing events: on the socket while there is one, else over HTTP. A key makes each safe to repeat."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import trio

from ..kit import http
from ..kit.sockets import Socket
from ..port import NETWORK_DEADLINE, NotSent, Outage, Outcome, Refused, Sent, Unknown
from .api import Api, Refusal, checked, code_in, wait_in, wait_of
from .bodies import Body
from .wire import decode


class Held(Sent):
    """It is in the room, but Chips keeps it from the agents that it names until a person acts."""


@dataclass
class _Waiting:
    outcome: Outcome = field(default_factory=lambda: Unknown("Chips did not acknowledge it"))
    answered: trio.Event = field(default_factory=trio.Event)


class Outlet:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._socket: Socket | None = None
        self._waiting: dict[str, _Waiting] = {}
        self._not_before = float("-inf")

    @property
    def wait_left(self) -> float:
        """Of the pause that Chips last asked for."""
        return max(self._not_before - trio.current_time(), 0)

    @contextmanager
    def through(self, socket: Socket) -> Iterator[None]:
        self._socket = socket
        try:
            yield
        finally:
            self._socket = None
            for waiting in self._waiting.values():
                waiting.answered.set()

    def answer(self, frame: Mapping[str, Any]) -> None:
        """Take an `ack` or an `error` frame."""
        key = str(frame.get("idempotency_key"))
        if waiting := self._waiting.get(key):
            is_ack = frame["frame"] == "ack"
            waiting.outcome = _success(key, frame) if is_ack else _failure(code_in(frame), wait_in(frame))
            waiting.answered.set()

    async def write(self, event: Body) -> Outcome:
        outcome = await (self._send(self._socket, event) if self._socket else self._post(event))
        if isinstance(outcome, NotSent) and outcome.retry_after:
            self._not_before = trio.current_time() + outcome.retry_after
        return outcome

    async def _send(self, socket: Socket, event: Body) -> Outcome:
        key = event["idempotency_key"]
        waiting = self._waiting[key] = _Waiting()
        try:
            with trio.move_on_after(NETWORK_DEADLINE / 2):
                await socket.send(json.dumps({"frame": "event", "event": event}))
                await waiting.answered.wait()
        except Outage as outage:
            return Unknown(str(outage))
        finally:
            self._waiting.pop(key, None)
        return waiting.outcome

    async def _post(self, event: Body) -> Outcome:
        in_run = "run_id" in event and event["type"] != "run.started"
        path = f"runs/{event['run_id']}" if in_run else self._api.harness_path
        request = self._api.request(
            "POST", f"{path}/events", content=json.dumps(event), headers={"content-type": "application/json"}
        )
        response = await http.attempt(self._api.client, request, wait=wait_of)
        if isinstance(response, NotSent | Unknown):
            return response
        try:
            checked(response)
        except Refusal as refusal:
            return _failure(refusal.code)
        with suppress(ValueError):
            return _success(event["idempotency_key"], decode(response.content))
        return Sent(event["idempotency_key"])


def _success(key: str, ack: Mapping[str, Any]) -> Sent:
    return Held(key) if ack.get("held") is True else Sent(key)


def _failure(code: str, wait: float | None = None) -> Outcome:
    if code == "internal":
        return Unknown(code)
    return NotSent(code, wait) if code in ("rate_limited", "unauthorized") else Refused(code)
