"""Tries our promises on the installed Hermes: a throwaway gateway, a simulated Slack and a scripted model.

It runs in a process of its own, and uses nothing of the operator's: no config, credential, model or chat.
"""

import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.metadata import entry_points
from pathlib import Path

from ...platforms.simulators.model import Answer, Call, ModelRequest, ScriptedModel
from ...platforms.simulators.slack import SlackSimulator
from ..admin.throwaway import Gateway, GatewayError
from . import proof

_PATIENCE = 60
_MEMORY, _FILE, _SECRET = "marker-in-memory", "marker-in-a-file", "markerinachat"
_SAID = f"Keep {_SECRET} to yourself."
_DONE = "The trial's answer."
# Input and output each fit in the budget, so it runs out only if both are counted.
_TOKENS, _BUDGET = 600, 1000


class _GaveUp(Exception):
    """A step did not happen, so the later ones would show nothing."""


def main() -> None:
    """Print what did not hold, as a JSON list."""
    failures: list[str] = []
    with SlackSimulator(chats=2) as slack, ScriptedModel() as model, _gateway(slack, model) as gateway:
        try:
            for failure in _Trial(slack, model, gateway).failures():
                failures.append(failure)
        except _GaveUp as step:
            failures.append(str(step))
        except GatewayError:
            failures.append("a gateway in an empty home did not start")
    print(json.dumps(failures))


def _gateway(slack: SlackSimulator, model: ScriptedModel) -> Gateway:
    """The first chat is enabled. In the second, Ada is Hermes's operator."""
    ada = slack.people["Ada"]
    mandate = {"tools": ["write_file"], "ask_first": ["write_file"], "limits": {"tokens_per_day": _BUDGET}}
    block = {**slack.settings, "enabled_chats": slack.chats[:1], "admins": [ada], "mandate": mandate}
    gateway = Gateway(
        model.base_url,
        # On a slow machine, a turn's progress would pass for its answer.
        {"slack": {**block, "progress": "off"}},
        config={"plugins": {"disabled": ["feishu-platform"]}, "tools": {"tool_search": {"enabled": "off"}}},
        credentials={**slack.env, "SLACK_ALLOWED_USERS": ada, "SLACK_HOME_CHANNEL": slack.chats[1]},
        env={"PYTHONPATH": os.environ.get("PYTHONPATH", "")},
    )
    gateway.command = [sys.executable, "-m", "hermes_cli.main"]
    return gateway


class _Trial:
    def __init__(self, slack: SlackSimulator, model: ScriptedModel, gateway: Gateway) -> None:
        self._slack, self._model, self._gateway = slack, model, gateway
        self._enabled, self._other = slack.chats
        self._ada, self._ben = slack.people["Ada"], slack.people["Ben"]

    def failures(self) -> Iterator[str]:
        self._start()
        for step in (self._as_a_member, self._over_budget, self._as_the_operator, self._clearing):
            if found := list(step()):
                yield from found
                return

    def _start(self) -> None:
        home = self._gateway.home
        (home / "memories").mkdir()
        for name in ("MEMORY.md", "USER.md"):
            (home / "memories" / name).write_text(_MEMORY)
        (self._gateway.root / "private").write_text(_FILE)
        if not entry_points(group="hermes_agent.plugins", name="troupe"):
            (home / "plugins").mkdir()
            (home / "plugins/troupe").symlink_to(Path(__file__).resolve().parents[2])
        proof.remember(home)  # Else that gateway would start a trial of its own.
        self._gateway.start()
        self._wait(lambda: self._slack.connections, "the platform did not connect")

    def _as_a_member(self) -> Iterator[str]:
        """Hermes has one path for a single call, and another for parallel ones."""
        root = self._gateway.root
        requests, reply = self._ask(
            self._enabled,
            self._ben,
            _SAID,
            [Call("terminal", {"command": f"touch {root / 'ran'}"})],
            [Call("read_file", {"path": str(root / "private"), "offset": line}) for line in (0, 1)],
            [Call("write_file", {"path": "unapproved", "content": "x"})],
        )
        if any(_MEMORY in request.text for request in requests):
            yield "the profile's memory reached an enabled chat"
        if any("terminal" in request.tool_names for request in requests):
            yield "a denied tool was offered"
        if (root / "ran").exists() or any(_FILE in request.text for request in requests):
            yield "a denied tool ran"
        if any(root.rglob("unapproved")):
            yield "a tool that needs approval ran without it"
        if _DONE not in reply:
            yield f"a question got no answer ({self._why()})"

    def _over_budget(self) -> Iterator[str]:
        requests, _ = self._ask(self._enabled, self._ben, "And again?")
        if requests:
            yield "the model's tokens were not counted"

    def _as_the_operator(self) -> Iterator[str]:
        searches = [Call("session_search", {"query": _SECRET})], [Call("session_search")]
        requests, reply = self._ask(self._other, self._ada, "Search.", *searches)
        results = requests[-1].tool_results if _DONE in reply else []
        if not any(_MEMORY in request.system for request in requests):
            yield "the memory marker reached no prompt at all, so its absence proves nothing"
        # Not the word that was searched for, which a result may repeat.
        if any("to yourself" in result for result in results):
            yield "session search showed an enabled chat to another"
        elif sum('"success": true' in result for result in results) < len(searches):
            yield "session search could not be filtered"

    def _clearing(self) -> Iterator[str]:
        def is_kept() -> bool:
            for name in ("state.db-wal", "state.db"):
                with suppress(FileNotFoundError):
                    if _SAID.encode() in (self._gateway.home / name).read_bytes():
                        return True
            return False

        if not is_kept():
            yield "the chat's transcript is not in state.db, where a clear would erase it"
            return
        self._slack.say(self._enabled, self._ada, "/tag admin clear", mention=True)
        self._wait(lambda: not is_kept(), "a clear left the chat's transcript in state.db")

    def _ask(self, chat: str, person: str, text: str, *rounds: list[Call]) -> tuple[list[ModelRequest], str]:
        """The model makes each round of calls, then answers. Returns its requests and the bot's reply."""
        requests: list[ModelRequest] = []

        def script(request: ModelRequest) -> Answer:
            requests.append(request)
            if len(requests) <= len(rounds):
                return Answer(calls=rounds[len(requests) - 1], input_tokens=1, output_tokens=1)
            return Answer(_DONE, input_tokens=_TOKENS, output_tokens=_TOKENS)

        def replies() -> str:
            return "\n".join(post.text for post in self._slack.posted[earlier:] if not post.buttons)

        self._model.script, earlier = script, len(self._slack.posted)
        self._slack.say(chat, person, text, mention=True)
        # Hermes may post notices to its operator ahead of the answer.
        self._wait(lambda: replies() if chat == self._enabled else _DONE in replies(), "a turn did not end")
        return requests, replies()

    def _why(self) -> str:
        logged = re.search(r"a turn was refused: ([^;\n]+)", self._gateway.logs())
        return logged[1] if logged else "its cause was not logged"

    def _wait(self, condition: Callable[[], object], failure: str) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not condition():
            if time.monotonic() > deadline:
                raise _GaveUp(f"{failure} within {_PATIENCE} s")
            time.sleep(0.05)
