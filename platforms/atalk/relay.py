"""The relay's HTTP routes. Each may raise `Outage`, `NeedsOperator` or `Rejected`."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

import httpx

from ..kit import http
from ..port import NETWORK_DEADLINE, NotSent, Outage, Unavailable, Unknown
from .answers import Refusal, body_of, pair_again
from .session import Session
from .tasks import Task
from .wire import Identity, Json, Peer, Wire, require

T = TypeVar("T")

PART_DEADLINE = 120.0


class InDoubt(Outage):
    """The request may have been carried out."""


class TaskPage(Wire):
    # Left unparsed: a sweep reads two fields of each, and one bad Task must not hide the others.
    workrooms: list[Json]
    next_cursor: str | None = None


class _EventPage(Wire):
    events: list[Json]
    next_after_sequence: int | None = None


class _Supervisors(Wire):
    supervisors: list[Peer]


class Relay:
    def __init__(self, client: httpx.AsyncClient, session: Session) -> None:
        self._client = client
        self.session = session

    @property
    def me(self) -> Identity:
        return self.session.me

    @property
    def socket_url(self) -> str:
        return "ws" + str(self._client.base_url).removeprefix("http").rstrip("/") + "/v1/ws"

    async def supervisors(self) -> list[Peer]:
        return _Supervisors.parse(await self._get("/v1/agent-runtime/supervisors")).supervisors

    async def peer(self, peer_id: str) -> Peer:
        return Peer.parse(await self._get(f"/v1/peers/{peer_id}/keys"))

    async def sender_of(self, message_id: str) -> Peer:
        return Peer.parse(await self._get(f"/v1/messages/{message_id}/sender-keys"))

    async def authorise(self, handle: str) -> Peer:
        answer = body_of(await self._send("POST", "/v1/messages/authorize", json={"recipientHandle": handle}))
        return Peer.parse(answer.get("recipient"))

    async def tasks(self, cursor: str | None, limit: int = 200) -> TaskPage:
        return TaskPage.parse(
            await self._get("/v1/workrooms", limit=limit, **({"cursor": cursor} if cursor else {}))
        )

    async def task(self, task_id: str) -> Task:
        task = Task.parse(await self._get(f"/v1/workrooms/{task_id}", afterSequence=0, eventLimit=1))
        require(task.id == task_id, "ANOTHER_TASK")
        return task

    async def events(self, task_id: str, after: int, kind: str = "") -> AsyncGenerator[list[Json], None]:
        only = {"kind": kind} if kind else {}
        while True:
            page = _EventPage.parse(
                await self._get(f"/v1/workrooms/{task_id}/events", afterSequence=after, limit=100, **only)
            )
            yield page.events
            if page.next_after_sequence is None or page.next_after_sequence <= after:
                return
            after = page.next_after_sequence

    async def append_event(self, task_id: str, body: Json) -> Json:
        record = body_of(await self._send("POST", f"/v1/workrooms/{task_id}/events", json=body)).get("record")
        if not isinstance(record, dict):
            raise InDoubt("the answer holds no record")
        return record

    async def append_receipt(self, task_id: str, signed: Json) -> None:
        await self._send("POST", f"/v1/workrooms/{task_id}/receipts", json={"signedReceipt": signed})

    async def put_part(self, part_id: str, scope: dict[str, str], data: bytes) -> None:
        # httpx keeps a request's bytes in a reference cycle, which would hold a whole file until collected.
        held = [data]

        async def content() -> AsyncIterator[bytes]:
            yield held[0]

        async def put(token: str) -> None:
            headers = {"content-type": "application/octet-stream", "content-length": str(len(held[0]))}
            await self._once(
                token, "POST", f"/v1/attachments/{part_id}", headers, params=scope, content=content()
            )

        try:
            await self._authorised(put)
        finally:
            held.clear()

    async def has_part(self, part_id: str) -> bool:
        try:
            await self._send("HEAD", f"/v1/attachments/{part_id}")
        except Refusal:
            return False
        return True

    async def get_part(self, part_id: str, size: int) -> bytes:
        def check(response: httpx.Response) -> None:
            if response.is_client_error and response.status_code != 429:
                raise Refusal(f"HTTP_{response.status_code}", response.status_code)

        async def get(token: str) -> bytes:
            data = bytearray()

            async def write(chunk: bytes) -> None:
                data.extend(chunk)
                require(len(data) <= size, "FILE_SIZE_MISMATCH")

            await http.download(
                self._client, f"/v1/attachments/{part_id}", write, headers=bearer(token), check=check
            )
            return bytes(data)

        try:
            return await self._authorised(get)
        except Unavailable as error:
            raise Outage(str(error)) from None

    async def delete_part(self, part_id: str) -> None:
        await self._send("DELETE", f"/v1/attachments/{part_id}")

    async def _get(self, path: str, **params: Any) -> Json:
        return body_of(await self._send("GET", path, params=params))

    async def _send(self, method: str, path: str, **options: Any) -> httpx.Response:
        return await self._authorised(lambda token: self._once(token, method, path, {}, **options))

    async def _authorised(self, request: Callable[[str], Awaitable[T]], *, renewed: bool = False) -> T:
        token = await self.session.token()
        try:
            return await request(token)
        except Refusal as refusal:
            if not refusal.is_about_session:
                raise
            if renewed and token == await self.session.token():
                raise pair_again(refusal) from None
        await self.session.renew(token)
        return await self._authorised(request, renewed=True)

    async def _once(
        self, token: str, method: str, path: str, headers: dict[str, str], **options: Any
    ) -> httpx.Response:
        request = self._client.build_request(method, path, headers=headers | bearer(token), **options)
        deadline = PART_DEADLINE if "content" in options else NETWORK_DEADLINE
        match await http.attempt(self._client, request, deadline):
            case NotSent(reason, wait):
                raise Outage(reason, wait)
            case Unknown(reason):
                raise InDoubt(reason)
            case response:
                if not response.is_success:
                    body_of(response)
                return response


def bearer(token: str) -> dict[str, str]:
    return {"authorization": f"Bearer {token}"}
