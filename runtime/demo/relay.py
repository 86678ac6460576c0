"""A script that asks a real model, so that the demo can still show what the model was given."""

import json
from dataclasses import dataclass

import httpx

from ...platforms.simulators.model import Answer, Call, Fail, ModelRequest

MODEL_DEADLINE = 300.0


@dataclass(frozen=True)
class Relay:
    """`url` is an OpenAI-compatible root, such as http://localhost:11434/v1."""

    url: str
    model: str
    api_key: str = ""

    def __call__(self, request: ModelRequest) -> Answer | Fail:
        body = {key: value for key, value in request.body.items() if not key.startswith("stream")}
        try:
            response = httpx.post(
                f"{self.url.rstrip('/')}/chat/completions",
                json=body | {"model": self.model},
                headers={"authorization": f"Bearer {self.api_key}"} if self.api_key else {},
                timeout=MODEL_DEADLINE,
            )
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            return Fail(400, f"cannot reach {self.url} ({error})")
        if not response.is_success:
            return Fail(400, f"{self.url} answered HTTP {response.status_code}: {response.text[:300]}")
        try:
            message = response.json()["choices"][0]["message"]
            functions = [call["function"] for call in message.get("tool_calls") or ()]
            calls = [Call(each["name"], json.loads(each["arguments"] or "{}")) for each in functions]
            return Answer((message.get("content") or "").strip(), calls)
        except (AttributeError, LookupError, TypeError, ValueError):
            return Fail(400, f"{self.url} did not answer with a chat completion")
