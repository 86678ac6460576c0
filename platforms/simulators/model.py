"""A model server that answers from a script, in the chat completions, Anthropic and Responses formats."""

import base64
import itertools
import json
import math
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import trio
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from .server import Server

Json = dict[str, Any]
MODEL = "scripted"

_serial = itertools.count(1)


@dataclass(frozen=True)
class Call:
    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    id: str = field(default_factory=lambda: f"call_{next(_serial)}")


@dataclass(frozen=True)
class Answer:
    """`input_tokens` includes the cached ones. `cut` says that the text ends at the output limit."""

    text: str = ""
    calls: Sequence[Call] = ()
    input_tokens: int = 100
    output_tokens: int = 10
    cached_tokens: int = 0
    cut: bool = False
    # In the chat format, it is streamed a word at a time with this pause.
    word_seconds: float = 0


@dataclass(frozen=True)
class Fail:
    status: int
    message: str = "The script failed this request."


@dataclass(frozen=True)
class ModelRequest:
    """One request, read the same way in all three formats."""

    api: str
    body: Json

    @property
    def messages(self) -> list[Json]:
        messages: str | list[Json] = self.body.get("messages") or self.body["input"]
        return [{"role": "user", "content": messages}] if isinstance(messages, str) else messages

    @property
    def system(self) -> str:
        inline = [each["content"] for each in self.messages if each.get("role") in ("system", "developer")]
        return _text([self.body.get("system"), self.body.get("instructions"), *inline])

    @property
    def user_text(self) -> str:
        """The last thing that the user said."""
        return _text(self.messages[self._last_question])

    @property
    def text(self) -> str:
        """Everything that the model can read, but for the tools' descriptions."""
        return _text([self.body.get("system"), self.body.get("instructions"), self.messages])

    @property
    def tool_results(self) -> list[str]:
        """The results that came after the user last spoke."""
        results = []
        for message in self.messages[self._last_question + 1 :]:
            if message.get("role") == "tool" or message.get("type") == "function_call_output":
                results.append(_text(message))
            elif message.get("role") == "user":
                results += [_text(part) for part in message["content"] if _is_tool_result(part)]
        return results

    @property
    def tool_names(self) -> list[str]:
        return [tool.get("function", tool).get("name", "") for tool in self.body.get("tools") or ()]

    @property
    def images(self) -> list[bytes]:
        return list(_images(self.messages))

    @property
    def _last_question(self) -> int:
        return max(
            index
            for index, message in enumerate(self.messages)
            if message.get("role") == "user" and not any(map(_is_tool_result, message["content"]))
        )


Script = Callable[[ModelRequest], str | Call | Sequence[Call] | Answer | Fail]


class ScriptedModel(Server):
    """Each request runs `script` on a thread of its own, so a script may block."""

    def __init__(self, script: Script = lambda request: "Noted.", port: int = 0) -> None:
        routes = [
            Route("/v1/models", self._list_models),
            Route("/v1/chat/completions", partial(self._answer, "chat"), methods=["POST"]),
            Route("/v1/responses", partial(self._answer, "responses"), methods=["POST"]),
            Route("/v1/messages", partial(self._answer, "anthropic"), methods=["POST"]),
        ]
        super().__init__(Starlette(routes=routes), port)
        self.script = script
        self.requests: list[ModelRequest] = []

    @property
    def base_url(self) -> str:
        return f"{self.url}/v1"

    async def _list_models(self, _: Request) -> Response:
        dollars_per_token = {"prompt": "0.000003", "completion": "0.000015"}
        listed = {"id": MODEL, "object": "model", "pricing": dollars_per_token}
        return JSONResponse({"object": "list", "data": [listed]})

    async def _answer(self, api: str, http: Request) -> Response:
        request = ModelRequest(api, await http.json())
        self.requests.append(request)
        result = await trio.to_thread.run_sync(
            self.script, request, abandon_on_cancel=True, limiter=trio.CapacityLimiter(math.inf)
        )
        match result:
            case Fail(status, message):
                return JSONResponse({"error": {"type": "scripted_error", "message": message}}, status)
            case Answer():
                answer = result
            case str():
                answer = Answer(result)
            case Call():
                answer = Answer(calls=[result])
            case _:
                answer = Answer(calls=result)
        build, stream = _FORMATS[api]
        if request.body.get("stream") and answer.word_seconds:
            return StreamingResponse(_word_by_word(answer), media_type="text/event-stream")
        if request.body.get("stream"):
            return Response("".join(stream(build(answer))), media_type="text/event-stream")
        return JSONResponse(build(answer))


def _is_tool_result(part: str | Json) -> bool:
    return isinstance(part, dict) and part.get("type") == "tool_result"


def _text(node: Any) -> str:
    if isinstance(node, dict):
        calls = [call["function"]["arguments"] for call in node.get("tool_calls") or ()]
        return _text([*(node.get(key) for key in ("text", "content", "output", "arguments")), *calls])
    if isinstance(node, list):
        return "\n".join(filter(None, map(_text, node)))
    return node or ""


def _images(node: Any) -> Iterator[bytes]:
    match node:
        case {"image_url": {"url": str(url)}} | {"image_url": str(url)} if url.startswith("data:"):
            yield base64.b64decode(url.partition(",")[2])
        case {"type": "image", "source": {"data": str(data)}}:
            yield base64.b64decode(data)
        case {"content": parts} | {"output": parts}:
            yield from _images(parts)
        case list():
            for part in node:
                yield from _images(part)


def _event(kind: str, **fields: Any) -> str:
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"


def _chat(answer: Answer) -> Json:
    message: Json = {"role": "assistant", "content": answer.text or None}
    if answer.calls:
        message["tool_calls"] = [
            {
                "index": index,
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": json.dumps(call.arguments)},
            }
            for index, call in enumerate(answer.calls)
        ]
    finish = "length" if answer.cut else "tool_calls" if answer.calls else "stop"
    return {
        "id": f"chatcmpl-{next(_serial)}",
        "object": "chat.completion",
        "created": 0,
        "model": MODEL,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": answer.input_tokens,
            "completion_tokens": answer.output_tokens,
            "total_tokens": answer.input_tokens + answer.output_tokens,
            "prompt_tokens_details": {"cached_tokens": answer.cached_tokens},
        },
    }


def _chat_stream(whole: Json) -> Iterator[str]:
    [choice] = whole["choices"]
    chunk = {**whole, "object": "chat.completion.chunk", "usage": None}
    for change in (
        {"choices": [{"index": 0, "delta": choice["message"], "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]},
        {"choices": [], "usage": whole["usage"]},
    ):
        yield f"data: {json.dumps(chunk | change)}\n\n"
    yield "data: [DONE]\n\n"


async def _word_by_word(answer: Answer) -> AsyncIterator[str]:
    *words, last = answer.text.split(" ")
    for word in words:
        yield next(_chat_stream(_chat(Answer(f"{word} "))))
        await trio.sleep(answer.word_seconds)
    yield "".join(_chat_stream(_chat(Answer(last))))


def _anthropic(answer: Answer) -> Json:
    text = [{"type": "text", "text": answer.text}] if answer.text else []
    calls = [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in answer.calls]
    return {
        "id": f"msg_{next(_serial)}",
        "type": "message",
        "role": "assistant",
        "model": MODEL,
        "content": [*text, *calls],
        "stop_reason": "max_tokens" if answer.cut else "tool_use" if calls else "end_turn",
        "usage": {
            "input_tokens": answer.input_tokens - answer.cached_tokens,
            "cache_read_input_tokens": answer.cached_tokens,
            "output_tokens": answer.output_tokens,
        },
    }


def _anthropic_stream(whole: Json) -> Iterator[str]:
    yield _event("message_start", message={**whole, "content": [], "stop_reason": None})
    for index, block in enumerate(whole["content"]):
        if block["type"] == "text":
            empty, delta = {**block, "text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty = {**block, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield _event("content_block_start", index=index, content_block=empty)
        yield _event("content_block_delta", index=index, delta=delta)
        yield _event("content_block_stop", index=index)
    yield _event("message_delta", delta={"stop_reason": whole["stop_reason"]}, usage=whole["usage"])
    yield _event("message_stop")


def _responses(answer: Answer) -> Json:
    output: list[Json] = []
    if answer.text:
        content = [{"type": "output_text", "text": answer.text, "annotations": []}]
        output.append(
            {"type": "message", "id": f"msg_{next(_serial)}", "role": "assistant", "content": content}
        )
    for call in answer.calls:
        named = {"id": f"fc_{call.id}", "call_id": call.id, "name": call.name}
        output.append({"type": "function_call", **named, "arguments": json.dumps(call.arguments)})
    return {
        "id": f"resp_{next(_serial)}",
        "object": "response",
        "model": MODEL,
        "status": "incomplete" if answer.cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if answer.cut else None,
        "output": [{**item, "status": "completed"} for item in output],
        "usage": {
            "input_tokens": answer.input_tokens,
            "input_tokens_details": {"cached_tokens": answer.cached_tokens},
            "output_tokens": answer.output_tokens,
            "total_tokens": answer.input_tokens + answer.output_tokens,
        },
    }


def _responses_stream(whole: Json) -> Iterator[str]:
    yield _event("response.created", response={**whole, "status": "in_progress", "output": []})
    for index, item in enumerate(whole["output"]):
        yield _event("response.output_item.added", output_index=index, item=item)
        for part in item.get("content", ()):
            yield _event(
                "response.output_text.delta", output_index=index, content_index=0, delta=part["text"]
            )
        yield _event("response.output_item.done", output_index=index, item=item)
    yield _event("response.completed", response=whole)


_FORMATS = {
    "chat": (_chat, _chat_stream),
    "anthropic": (_anthropic, _anthropic_stream),
    "responses": (_responses, _responses_stream),
}
