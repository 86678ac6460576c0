"""`troupe demo --web`: the simulated chat as a page, beside the console."""

import json
import re
from contextlib import ExitStack, suppress
from pathlib import Path

import trio
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from ....platforms.simulators.base import Simulator
from ....platforms.simulators.model import Answer, Call, ModelRequest
from ...admin.console import server
from ...hermes.installed import HERMES
from .relay import Relay
from .show import Show
from .web_chat import MAX_BODY_BYTES, Chat

_STATIC = Path(__file__).with_name("static")
# Whatever is typed, the scripted model asks for no other command.
_COMMAND = "df -h ."
_MANDATE = {"ask_first": ["terminal"], "limits": {"turns_per_day": 200, "tool_calls_per_day": 20}}


def serve(simulator: Simulator, relay: Relay | None) -> int:
    with ExitStack() as stack:
        show = Show(simulator, relay, stack)
        show.open(f"troupe on {show.label}", script, mandate=_MANDATE, sandbox=show.has_sandbox())
        chat = Chat(show.sim, show.chat, show.label)
        actions: list[server.Action] = [
            chat.transcript,
            chat.picture,
            chat.say,
            chat.replay,
            chat.click,
            chat.cut,
        ]
        routes = [
            *(server.endpoint(f"demo/{action.__name__}", action) for action in actions),
            Mount("/demo", StaticFiles(directory=_STATIC, html=True)),
            *server.routes(show.gateway.home, HERMES),
        ]
        trio.run(server.serve, routes, 0, _announce, MAX_BODY_BYTES)
    return 0


def _announce(address: str, token: str) -> None:
    print(f"\nOpen {address}/demo/#token={token}\nCtrl-C ends the demo, and deletes its data.", flush=True)


def script(request: ModelRequest) -> Answer:
    """It cannot think, so it says what it was handed. Asked about the disk, it wants the shell."""
    tokens = len(request.text) // 4
    context, _, question = request.user_text.rpartition("</troupe-context>")
    if "<troupe-approved-call>" in request.text:
        result = request.text.rpartition("Result: ")[2].partition("\n</troupe-approved-call>")[0]
        with suppress(ValueError, KeyError, TypeError):
            result = json.loads(result)["output"]
        return Answer(f"The call was approved, and gave:\n```\n{result}\n```", input_tokens=tokens)
    if request.tool_results:
        return Answer("I need the shell for that, and cannot use it on my own.", input_tokens=tokens)
    if re.search(r"\bdisk\b", question, re.IGNORECASE):
        return Answer(calls=[Call("terminal", {"command": _COMMAND})], input_tokens=tokens)
    lines = len(re.findall(r"^- ", context, re.MULTILINE))
    given = f"Pieces of context: {lines}. Images: {len(request.images)}."
    return Answer(f"I am scripted, so I can only count what I was given. {given}", input_tokens=tokens)
