"""Chips's HTTP API. The token goes to the harness's own Chips and nowhere else."""

import hashlib
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any, TypeVar

import httpx
import trio
from pydantic import ValidationError

from ..kit import http
from ..port import NETWORK_DEADLINE, Attachment, File, NeedsOperator, NotSent, Outage, Unavailable, Unknown
from . import wire

M = TypeVar("M", bound=wire.Model)
PIECE_BYTES = 4 * 1024 * 1024
REJECTED = "Chips rejected the harness's token; join again with a new CHIPS_JOIN_LINK or CHIPS_HARNESS_TOKEN"


class Refusal(Exception):
    """Chips understood, and said no. Its own wording may quote the chat, so only its code is kept."""

    def __init__(self, status: int, code: str) -> None:
        super().__init__(f"{code} (HTTP {status})")
        self.status = status
        self.code = code


def code_in(error: Any) -> str:
    code = error.get("refusal") or error.get("code") if isinstance(error, Mapping) else None
    return code if isinstance(code, str) and re.fullmatch(r"\w{1,40}", code) else "refused"


def wait_in(error: Any) -> float | None:
    """How many seconds Chips asks us to wait."""
    seconds = error.get("retry_after_seconds") if isinstance(error, Mapping) else None
    return float(seconds) if isinstance(seconds, int | float) and 0 <= seconds < 86400 else None


def _error_of(response: httpx.Response) -> Any:
    try:
        return wire.decode(response.content).get("error")
    except ValueError:
        return None


def wait_of(response: httpx.Response) -> float | None:
    return wait_in(_error_of(response)) or http.retry_after(response)


def checked(response: httpx.Response) -> httpx.Response:
    if response.is_success:
        return response
    raise Refusal(response.status_code, code_in(_error_of(response)))


def parsed(model: type[M], response: httpx.Response) -> M:
    try:
        return model.model_validate(wire.decode(response.content))
    except (ValueError, ValidationError):
        raise Outage(f"Chips's answer is not a {model.__name__}; is that address Chips?") from None


class Api:
    def __init__(self, client: httpx.AsyncClient, joined: wire.Joined) -> None:
        self.client = client
        self.harness_id = joined.harness_id
        self.harness_path = f"harnesses/{joined.harness_id}"
        self.authorization = {"authorization": f"Bearer {joined.token}"}
        self.root = f"{joined.url.rstrip('/')}/v1"

    def request(self, method: str, path: str, **options: Any) -> httpx.Request:
        headers = self.authorization | options.pop("headers", {})
        return self.client.build_request(method, f"{self.root}/{path}", headers=headers, **options)

    async def call(self, method: str, path: str, body: Mapping[str, Any] | None = None) -> httpx.Response:
        """For what is safe to repeat. Raises `Outage`, `Refusal` or `NeedsOperator`."""
        response = await self._send(self.request(method, path, json=body))
        if response.status_code == 401:
            raise NeedsOperator(REJECTED)
        return checked(response)

    async def upload(self, file: File) -> str:
        """An upload that no post names is never shown, so it is safe to repeat."""
        sized = {"byte_size": file.size} if file.size > PIECE_BYTES else {}
        upload = parsed(wire.Upload, await self.call("POST", "uploads", {"filename": file.name, **sized}))
        step = PIECE_BYTES if upload.pieces and sized else max(file.size, 1)
        for offset in range(0, max(file.size, 1), step):
            size = min(step, file.size - offset)
            request = self.request(
                "PUT",
                f"uploads/{upload.attachment_id}",
                params={"offset": offset} if step < file.size else None,
                headers={"content-length": str(size), "content-type": "application/octet-stream"},
                content=_chunks(file, offset, size),
            )
            checked(await self._send(request, http.TRANSFER_DEADLINE))
        return upload.attachment_id

    async def download(self, attachment: Attachment, write: Callable[[bytes], Awaitable[None]]) -> None:
        """By its id, since the address that comes with a message lasts ten minutes."""
        digest = hashlib.sha256()

        async def hashed(chunk: bytes) -> None:
            digest.update(chunk)
            await write(chunk)

        url = f"{self.root}/attachments/{attachment.id}"
        await http.download(self.client, url, hashed, headers=self.authorization)
        if attachment.handle and attachment.handle != digest.hexdigest():
            raise Unavailable("the file does not match its digest")

    async def _send(self, request: httpx.Request, deadline: float = NETWORK_DEADLINE) -> httpx.Response:
        match await http.attempt(self.client, request, deadline, wait_of):
            case NotSent(reason, wait):
                raise Outage(reason, wait)
            case Unknown(reason):
                raise Outage(reason)
            case response:
                return response


async def _chunks(file: File, offset: int, size: int) -> AsyncIterator[bytes]:
    async with await trio.open_file(file.path, "rb") as stream:
        await stream.seek(offset)
        while size and (chunk := await stream.read(min(size, PIECE_BYTES // 4))):
            size -= len(chunk)
            yield chunk
