"""A real gateway, a chat simulator and a scripted model, started together."""

import json
import os
import time
from contextlib import ExitStack
from pathlib import Path

from hermes_troupe.platforms.simulators.model import Call, ScriptedModel
from hermes_troupe.runtime.admin.throwaway import Gateway, merged

HERMES = Path(os.environ["TROUPE_TEST_HERMES"]) if os.environ.get("TROUPE_TEST_HERMES") else None
PATIENCE = 60
# Hermes loads each adapter that we do not replace, and Feishu's takes seconds to import its SDK.
WITHOUT_FEISHU = {"plugins": {"disabled": ["feishu-platform"]}}


def eventually(condition, timeout=PATIENCE, explain=lambda: ""):
    """Wait until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Still false after {timeout} s.\n{explain()}"
        time.sleep(0.02)
    return value


def tool_call(request, name, /, **arguments):
    """A script's call of a tool, by way of `tool_call` where Hermes hides tools behind it."""
    if name not in request.tool_names and "tool_call" in request.tool_names:
        return Call("tool_call", {"calls": [{"name": name, "arguments": arguments}]})
    return Call(name, arguments)


def clarify_call(request, **question):
    """Hermes 0.22 takes several questions at once."""
    several = '"questions"' in json.dumps(request.body["tools"])
    return tool_call(request, "clarify", **({"questions": [question]} if several else question))


class Stage:
    """Enters the simulator, then runs a gateway on it, with all its chats enabled and Ada as the admin.

    `block` is laid over the troupe block, and a key set to None is left out. `config` is laid over
    config.yaml, `credentials` are added to .env, and `env` to the process's environment.
    """

    def __init__(self, simulator, script=None, *, block=(), config=(), credentials=(), env=(), start=True):
        self.sim = simulator
        self.model = ScriptedModel(script) if script else ScriptedModel()
        self._block, self._credentials = dict(block), dict(credentials)
        config = merged({} if simulator.platform == "feishu" else WITHOUT_FEISHU, dict(config))
        self._options = {"config": config, "env": dict(env), "hermes": HERMES}
        self._start = start

    def __enter__(self):
        with ExitStack() as stack:
            stack.enter_context(self.sim)
            stack.enter_context(self.model)
            self.chat = self.sim.chats[0]
            self.ada, self.ben, self.chen = (self.sim.people[name] for name in ("Ada", "Ben", "Chen"))
            block = {"enabled_chats": list(self.sim.chats), "admins": [self.ada], **self.sim.settings}
            # On a busy machine any turn can last long enough to post its progress.
            block["progress"] = "off"
            block = {key: value for key, value in (block | self._block).items() if value is not None}
            self.gateway = stack.enter_context(
                Gateway(
                    self.model.base_url,
                    {self.sim.platform: block},
                    credentials=self.sim.env | self._credentials,
                    **self._options,
                )
            )
            if self._start:
                self.start()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exc_info):
        self._stack.close()

    def start(self):
        """Start the gateway, and wait for it to connect."""
        self.eventually(lambda: not self.sim.connections)
        self.gateway.start()
        self.eventually(lambda: self.sim.connections)

    def restart(self):
        self.gateway.stop()
        self.start()

    def eventually(self, condition, timeout=PATIENCE):
        """As the function, but a failure shows the last posts and the gateway's logs."""
        return eventually(
            condition, timeout, lambda: f"{self.sim.posted[-10:]}\n{self.gateway.logs()[-8000:]}"
        )

    def posts(self, containing):
        return [post for post in self.sim.posted if containing in post.text]

    def post(self, containing):
        """Wait for the bot to post these words."""
        return self.eventually(lambda: self.posts(containing))[0]

    def requests(self, containing):
        return [request for request in self.model.requests if containing in request.user_text]

    def request(self, containing):
        """Wait for a model request whose last user message has these words."""
        return self.eventually(lambda: self.requests(containing))[0]
