"""`troupe demo --web`: the simulated chat as a page, beside the console."""

from contextlib import ExitStack
from pathlib import Path

import trio
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from ....actors.model.settings import Mandate
from ....platforms.simulators.base import Simulator
from ...admin.console import server
from ...hermes.installed import HERMES
from . import tour
from .relay import Relay
from .show import Show
from .web_chat import MAX_BODY_BYTES, Chat

_STATIC = Path(__file__).with_name("static")
_LIMITS = {"turns_per_day": 200, "tool_calls_per_day": 20}


def serve(simulator: Simulator, relay: Relay | None) -> int:
    with ExitStack() as stack:
        show = Show(simulator, relay, stack)
        sandbox = show.has_sandbox()
        tools = [*Mandate().tools, *["execute_code"] * sandbox]
        show.open(
            f"troupe on {show.label}",
            tour.script,
            lambda: trio.run(tour.store_last_week, show.gateway.home, show.sim),
            mandate={"tools": tools, "ask_first": ["terminal"], "limits": _LIMITS},
            sandbox=sandbox,
            history_days=30,
        )
        chat = Chat(show.sim, show.chat, show.label, tour.steps(show.sim, show.label, sandbox))
        actions: list[server.Action] = [
            chat.transcript,
            chat.picture,
            chat.say,
            chat.take_step,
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
