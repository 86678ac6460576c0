"""MCP's JSON-RPC messages, and the ways in which a call can fail. Pure."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ...port import Outage

PROTOCOL = "2025-06-18"
# TAM lists a whole project in one message.
MAX_MESSAGE_BYTES = 256 * 1024 * 1024
_METHOD_NOT_FOUND = -32601

Json = dict[str, Any]
# All that JSON of the wrong shape can raise.
MALFORMED = (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError)


class NotDelivered(Outage):
    """The server did not get the call."""


class SessionGone(NotDelivered):
    """The server has forgotten our session, as after its restart."""


class NoAnswer(Outage):
    """The call may have run."""


class Rejected(Outage):
    """The server answered with an error. `detail` is its own text, which may quote ours: never log it."""

    def __init__(self, what: str, detail: str = "") -> None:
        super().__init__(f"{what} was refused")
        self.detail = detail


def message(method: str, params: Mapping[str, Any], id_: int | None = None) -> Json:
    """Without an id it is a notification."""
    return {"jsonrpc": "2.0", "method": method, "params": params} | ({} if id_ is None else {"id": id_})


def encode(value: Json) -> bytes:
    # Half an emoji, which chats do contain, would make a strict server refuse the whole call.
    return json.dumps(value, ensure_ascii=False).encode(errors="replace")


def events(stream: bytes) -> Iterator[bytes]:
    """The data of each server-sent event. Split as bytes, since text would also break at U+2028."""
    data: list[bytes] = []
    for line in stream.splitlines():
        if line.startswith(b"data:"):
            data.append(line.removeprefix(b"data:"))
        elif not line and data:
            yield b"\n".join(data)
            data = []


def decode(data: bytes) -> Json | None:
    """None for what is no message, such as a banner that a child process prints."""
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def answered_id(received: Json) -> int | None:
    id_ = received.get("id")
    return id_ if isinstance(id_, int) and "method" not in received else None


def reply_to(request: Json) -> Json:
    """Our answer to a server's own request. We offer nothing but `ping`."""
    error = {"error": {"code": _METHOD_NOT_FOUND, "message": "Method not found"}}
    return {"jsonrpc": "2.0", "id": request["id"]} | (
        {"result": {}} if request["method"] == "ping" else error
    )


@contextmanager
def expecting(what: str) -> Iterator[None]:
    """Around code that picks an answer apart: a shape that it does not expect is the server's fault."""
    try:
        yield
    except MALFORMED as error:
        raise NoAnswer(f"the answer to {what} is malformed ({type(error).__name__})") from None


def result_of(method: str, response: Json) -> Json:
    with expecting(method):
        if "error" in response:
            raise Rejected(method, str(response["error"].get("message")))
        return dict(response["result"])


def tool_output(tool: str, result: Json) -> Json:
    """Both of our servers put a JSON object in the first text block."""
    with expecting(tool):
        text = result["content"][0]["text"]
        if result.get("isError"):
            raise Rejected(tool, text)
        return dict(json.loads(text))
