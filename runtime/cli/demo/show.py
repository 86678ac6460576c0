"""What a demo scene is played with: a gateway, a simulated service, a model, and the terminal."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from importlib.metadata import entry_points
from pathlib import Path
from textwrap import fill
from typing import Any, TypeVar

import trio
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ....actors.model.settings import Sandbox
from ....platforms.registry import MANIFESTS
from ....platforms.simulators.base import Posted, Simulator, Upload
from ....platforms.simulators.model import Answer, Fail, ModelRequest, Script, ScriptedModel
from ...admin.throwaway import Gateway, GatewayError
from ...core.config import default_home
from ...sandbox import checks
from ..terminal.failure import Failure
from .relay import MODEL_DEADLINE, Relay

PATIENCE = 60.0

_COLOURS = {"Ada": "cyan", "Ben": "yellow", "Chen": "magenta"}

T = TypeVar("T")


class Show:
    """A scene calls `open` first. Whatever it opens is closed with `stack`.

    `service` tells the audience what `sim` is, where that is not a simulator.
    """

    def __init__(self, sim: Simulator, relay: Relay | None, stack: ExitStack, service: str = "") -> None:
        self.sim = sim
        self.label = MANIFESTS[sim.platform].label
        self.console = Console(highlight=False, markup=False, emoji=False)
        self.console.width = min(self.console.width, 100)
        self.failed: list[str] = []
        # A real model may end with nothing, or with a question. Hermes then posts words of its own.
        self.model_has_answered = relay is None
        self._service = service or f"{self.label} is simulated."
        self._relay = relay
        self._stack = stack
        self._model_failure = ""

    def open(
        self, title: str, script: Script, prepare: Callable[[], None] = lambda: None, **block: Any
    ) -> None:
        """Start it all. `script` plays the model unless a real one was named; `block` adds settings."""
        model = f"The model is {self._relay.model}." if self._relay else "The model is scripted."
        self.console.print(Text(f"\n{title}", "bold"))
        self.console.print(f"The Hermes gateway is real. {self._service} {model}", style="dim")
        self._stack.enter_context(self.sim)
        self.model = self._stack.enter_context(ScriptedModel(self._ask_real_model if self._relay else script))
        self.chat = self.sim.chats[0]
        block = {"enabled_chats": [self.chat], "admins": [self.sim.people["Ada"]], "mode": "active"} | block
        # A scene prints each post once, so a slow model's progress would pass for its answer.
        blocks = {self.sim.platform: {"progress": "off", **block, **self.sim.settings}}
        self.gateway = self._stack.enter_context(
            Gateway(self.model.base_url, blocks, credentials=self.sim.env)
        )
        prepare()
        self._start_gateway()

    @property
    def image_refusal(self) -> str:
        """What a text-only model said to the last request's images."""
        return self._relay.image_refusal if self._relay else ""

    def has_sandbox(self) -> bool:
        """Whether an approved command can run apart from this machine. If not, the visitor is told."""
        [finding] = trio.run(checks.check, default_home(), Sandbox())
        if finding.level == "error":
            print(f"No sandbox starts here, so the approved `df` runs on this machine. {finding.fix}")
        return finding.level != "error"

    def heading(self, title: str) -> None:
        self.console.print()
        self.console.rule(Text(title, "bold"), align="left", style="dim")

    def note(self, text: str) -> None:
        self._row("", Text(text, "dim italic"))

    def say(self, name: str, text: str, *, mention: bool = False, files: Sequence[Upload] = ()) -> str:
        line = Text.assemble(("@Hermes " if mention else "", "bold green"), text)
        self._row(
            name, Text(" ").join(filter(None, [line, *(Text(f"[{file.name}]", "blue") for file in files)]))
        )
        return self.sim.say(self.chat, self.sim.people[name], text, mention=mention, files=files)

    def wait(self, what: str, condition: Callable[[], T]) -> T:
        deadline = time.monotonic() + (MODEL_DEADLINE if self._relay else PATIENCE)
        with self.console.status(Text(f"Waiting for {what}", "dim")):
            while not (value := condition()) and not self._model_failure:
                if time.monotonic() > deadline:
                    raise Failure(
                        f"{what} did not come. The gateway's log ends:\n{self.gateway.logs()[-3000:]}"
                    )
                time.sleep(0.05)
        if self._model_failure:
            raise Failure(f"the model failed: {self._model_failure}")
        return value

    def print_request(self, request: ModelRequest) -> None:
        """Its last message, with the notes that Hermes adds cut to one line each."""
        for line in request.user_text.strip().splitlines():
            if line.startswith(("[Image attached", "[System note")):
                self.console.print(f"  {line}", style="dim", no_wrap=True, overflow="ellipsis")
            else:
                hang = "    " if line.startswith("- ") else "  "
                text = Text(fill(line, self.console.width, initial_indent="  ", subsequent_indent=hang))
                text.highlight_regex(r"</?troupe-[\w-]+>|\[[^]]*]", "dim")
                self.console.print(text)
        for image in request.images:
            self.console.print(f"  [image, {len(image):,} bytes]", style="blue")

    def print_post(self, post: Posted) -> None:
        self._row("Hermes", Text(post.text or f"[{post.file.name if post.file else ''}]"))

    def check(self, holds: object, claim: str) -> None:
        """A claim that does not hold makes the demo fail."""
        self.console.print(Text.assemble(("  ✓ ", "green") if holds else ("  ✗ ", "bold red"), claim))
        if not holds:
            self.failed.append(claim)

    def _start_gateway(self) -> None:
        if not self.gateway.hermes.exists():
            raise Failure("the demo needs Hermes in the same environment: pip install 'hermes-agent>=0.19'")
        if not entry_points(group="hermes_agent.plugins", name="troupe"):  # Installed as a folder.
            (self.gateway.home / "plugins").mkdir()
            (self.gateway.home / "plugins" / "troupe").symlink_to(Path(__file__).parents[3])
        try:
            with self.console.status(Text("Starting hermes gateway run", "dim")):
                self.gateway.start()
        except GatewayError as error:
            raise Failure(str(error)) from None
        self.wait(f"the connection to {self.label}", lambda: self.sim.connections)

    def _ask_real_model(self, request: ModelRequest) -> Any:
        assert self._relay
        if isinstance(answer := self._relay(request), Fail):
            self._model_failure = answer.message
        elif self.image_refusal:
            self.note(f"The model refused images, so it was only told of them. It said: {self.image_refusal}")
        self.model_has_answered = isinstance(answer, Answer) and bool(answer.text) and not answer.calls
        return answer

    def _row(self, name: str, line: Text) -> None:
        row = Table.grid(padding=(0, 2))
        row.add_column(width=8, justify="right")
        row.add_row(Text(name, f"bold {_COLOURS.get(name, 'green')}"), line)
        self.console.print(row)
