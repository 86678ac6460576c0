"""A real gateway with the probe in it, on a full store. The simulators stay in this process."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from multiprocessing import get_context
from multiprocessing.connection import Client
from pathlib import Path

from hermes_troupe.actors.store.folders import Folders
from hermes_troupe.crypto.keys import MASTER_KEY_VARIABLE
from hermes_troupe.platforms.simulators.model import ScriptedModel
from hermes_troupe.runtime.admin.throwaway import Gateway

from . import buffers
from .firehose import PATIENCE, wait_for
from .services import SERVICES

HERE = Path(__file__).parent
QUESTION = "is the release still on, and who is looking into it?"
RECAP = "what did we decide about the release, and who is looking into it?"
ANSWER = "Noted."


@dataclass(frozen=True)
class Sizes:
    runs: int = 5
    # The chats of most rows, and those of the two rows that compare more of them.
    chats: int = 100
    many_chats: int = 1_000
    most_chats: int = 10_000
    burst: int = 20_000
    rate: int = 1_000
    paced_seconds: int = 5
    mentions: int = 3
    tool_calls: int = 20
    soak: int = 1_000_000
    long_chat: int = 200_000
    # The burst for what costs several times as much.
    short_burst: int = 4_000
    questions: int = 20
    busy_chats: int = 60
    model_seconds: float = 5


QUICK = Sizes(
    runs=1,
    chats=10,
    many_chats=20,
    most_chats=40,
    burst=1_000,
    paced_seconds=1,
    mentions=1,
    tool_calls=3,
    soak=10_000,
    long_chat=2000,
    short_burst=200,
    questions=3,
    busy_chats=10,
    model_seconds=0.2,
)


class Stores:
    """Filled once, and shared by the rows: they are as full after a row as before it."""

    def __init__(self, folder):
        self._folder = folder

    def home(self, platform, chats):
        return self._folder / f"{platform}-{chats}"

    @contextmanager
    def copied(self, platform, chats):
        """For a row that leaves its store changed."""
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            own = Stores(Path(folder))
            shutil.copytree(
                self.home(platform, chats), own.home(platform, chats), ignore=shutil.ignore_patterns("*.sock")
            )
            yield own

    def fill(self, wanted):
        with ProcessPoolExecutor(2, get_context("spawn")) as pool:
            jobs = []
            for platform, chats in sorted(wanted, key=lambda pair: -pair[1]):
                with SERVICES[platform](chats) as service:
                    jobs.append(
                        pool.submit(buffers.fill, self.home(platform, chats), platform, service.chats)
                    )
            for job in jobs:
                job.result()
        os.sync()


class Rig:
    def __init__(self, service, model, gateway, probe, store):
        self.service, self.model, self.gateway, self.store = service, model, gateway, store
        self._probe = probe
        self._asked = 0

    def probe(self, name, *args):
        self._probe.send((name, args))
        if not self._probe.poll(PATIENCE):
            raise TimeoutError(f"the probe did not answer {name}")
        return self._probe.recv()

    def cpu(self):
        return self.probe("usage")["cpu"]

    def settle(self):
        """Hermes goes on working after it has started, and after it has answered."""

        def is_idle():
            before = self.cpu()
            time.sleep(0.15)
            return self.cpu() - before < 0.015

        wait_for(is_idle, "the gateway to fall idle")

    def mention(self, chat=None, question=QUESTION):
        """Ask, by default in any chat but the first, and wait. Returns (written, handed to Hermes)."""
        service = self.service
        chat = chat or service.chats[1 + self._asked % (len(service.chats) - 1)]
        self._asked += 1
        service.posted.clear()
        service.hose.pushed_at.clear()
        service.say(chat, service.people["Ada"], question, mention=True)
        wait_for(lambda: any(ANSWER in post.text for post in service.posted), "the answer")
        (handed_over,) = self.probe("take_handovers")
        return service.hose.pushed_at[0], handed_over


@contextmanager
def running(stores, platform, chats, /, *, builtin=False, settled=True, **block):
    """With `builtin`, Hermes's own adapter serves the platform, and troupe is not loaded."""
    with ExitStack() as stack:
        service = stack.enter_context(SERVICES[platform](chats))
        model = stack.enter_context(ScriptedModel(lambda request: ANSWER))
        block |= {"enabled_chats": service.chats, "admins": [service.people["Ada"]], **service.settings}
        env = {MASTER_KEY_VARIABLE: buffers.MASTER_KEY}
        if builtin:
            env = {"PROBE_PLATFORM": platform, "PROBE_BUILTIN_URL": service.settings["base_url"]}
            env |= {"GATEWAY_ALLOW_ALL_USERS": "true", "FEISHU_GROUP_POLICY": "open"}
        gateway = Gateway(
            model.base_url,
            {} if builtin else {platform: block},
            config={"plugins": {"enabled": ["probe"] if builtin else ["probe", "troupe"]}},
            credentials=service.env,
            env=env,
        )
        stack.enter_context(gateway)
        env["PROBE_SOCKET"] = str(gateway.root / "probe.sock")
        shutil.copytree(HERE / "probe", gateway.home / "plugins" / "probe")
        store = stores.home(platform, chats)
        if not builtin:
            (gateway.home / "plugin-data").symlink_to(Folders(store).data.parent)
        try:
            gateway.start()
            wait_for(lambda: service.hose.connected, "the gateway to connect", patience=20)
            rig = Rig(service, model, gateway, stack.enter_context(Client(env["PROBE_SOCKET"])), store)
            if settled:
                rig.settle()
            yield rig
            rig.settle()  # Or the next gateway on this store would start with a post in doubt.
        except (TimeoutError, EOFError) as error:
            error.add_note(f"The gateway's log ends:\n{gateway.logs()[-3000:]}")
            raise


class BareLoop:
    def __init__(self, service, process):
        self.service, self._process = service, process

    def cpu(self):
        print(file=self._process.stdin, flush=True)
        return float(self._process.stdout.readline())


@contextmanager
def bare_loop(library, platform, chats):
    with SERVICES[platform](chats) as service:
        command = [sys.executable, HERE / "bare.py", library, platform, service.ws_url]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
            wait_for(lambda: service.hose.connected, "the bare loop to connect")
            yield BareLoop(service, process)
