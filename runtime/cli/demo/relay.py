"""A script that asks a real model, so that the demo can still show what the model was given."""

import json
from dataclasses import dataclass
from typing import Any

import httpx

from ....platforms.simulators.model import Answer, Call, Fail, ModelRequest

MODEL_DEADLINE = 300.0
UNSEEN = "[An image is attached here. You cannot see images, so say so if the answer depends on it.]"

# Hermes sizes `max_tokens` for the scripted model, far beyond a small one's window.
_LEFT_OUT = ("stream", "stream_options", "max_tokens")
# Servers have no common way to say that a model reads only text. They refuse an image with one of these.
_MAY_MEAN_TEXT_ONLY = (400, 404, 415, 422, 500, 501)


@dataclass
class Relay:
    """`url` is an OpenAI-compatible root, such as http://localhost:11434/v1."""

    url: str
    model: str
    api_key: str = ""
    # The server's words, if it refused the last request's images and then answered without them.
    image_refusal: str = ""

    def __call__(self, request: ModelRequest) -> Answer | Fail:
        body = {key: value for key, value in request.body.items() if key not in _LEFT_OUT}
        refusal = ""
        try:
            response = self._post(body)
            if request.images and response.status_code in _MAY_MEAN_TEXT_ONLY:
                refusal = _words(response)
                response = self._post(body | {"messages": [_as_text(each) for each in request.messages]})
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            return Fail(400, f"cannot reach {self.url} ({error})")
        if not response.is_success:
            return Fail(400, f"{self.url} answered {_words(response)}")
        self.image_refusal = refusal
        try:
            message = response.json()["choices"][0]["message"]
            functions = [call["function"] for call in message.get("tool_calls") or ()]
            calls = [Call(each["name"], json.loads(each["arguments"] or "{}")) for each in functions]
            return Answer((message.get("content") or "").strip(), calls)
        except (AttributeError, LookupError, TypeError, ValueError):
            return Fail(400, f"{self.url} did not answer with a chat completion")

    def _post(self, body: dict[str, Any]) -> httpx.Response:
        return httpx.post(
            f"{self.url.rstrip('/')}/chat/completions",
            json=body | {"model": self.model},
            headers={"authorization": f"Bearer {self.api_key}"} if self.api_key else {},
            timeout=MODEL_DEADLINE,
        )


def _words(response: httpx.Response) -> str:
    return f"HTTP {response.status_code}: {response.text[:300]}"


def _as_text(message: dict[str, Any]) -> dict[str, Any]:
    """The message as one string, with a note in the place of each image."""
    if not isinstance(parts := message.get("content"), list):
        return message
    return message | {"content": "\n".join(part.get("text", UNSEEN) for part in parts)}
