"""Three TAMs behind one face: the simulator, and the real `tam` and `tam-team`, by default with no model."""

import json
import os
import socket
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import pytest
from hermes_troupe.platforms.simulators.tam import TOKEN, TamSimulator
from support.stage import eventually

REAL = [pytest.param(kind, marks=pytest.mark.tam) for kind in ("local", "team")]
KINDS = ["simulated", *REAL]
# A loaded machine is slow to start one of TAM's processes.
PATIENT = {"request_timeout": 120, "startup_timeout": 170, "recall_timeout": 7.5, "shutdown_timeout": 30}


@dataclass
class Tam:
    kind: str
    folder: Path
    settings: dict
    credentials: dict = field(default_factory=dict)
    sim: TamSimulator | None = None

    def configure(self, home, **changes):
        (home / "tam.json").write_text(json.dumps(self.settings | PATIENT | changes))

    def records(self, containing=""):
        """The project and text of each active record, as TAM's own store has them."""
        if self.sim:
            rows = [(r["project"], r["content"]) for r in self.sim.records if r["status"] == "active"]
        else:
            rows = [row for path in self.folder.rglob("memory.db") for row in _active(path)]
        return [row for row in rows if containing in row[1]]

    def types(self, containing):
        rows = (row for path in self.folder.rglob("memory.db") for row in _active(path, "type"))
        return [type_ for type_, text in rows if containing in text]

    def files_with(self, text):
        files = (path for path in self.folder.rglob("*") if path.is_file())
        return [path.relative_to(self.folder) for path in files if text.encode() in path.read_bytes()]


def _active(path, column="project"):
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
            return db.execute(f"SELECT {column}, content FROM knowledge WHERE status = 'active'").fetchall()
    except sqlite3.OperationalError:  # It is still being set up.
        return []


def _program(name):
    assert "TROUPE_TEST_TAM" in os.environ, "run these tests with `make test-tam`"
    return str(Path(os.environ["TROUPE_TEST_TAM"]) / name)


def _offline(folder):
    (models := folder / "models").mkdir()
    return {
        "HOME": str(folder),
        "HF_HUB_OFFLINE": "1",
        "TAM_MODEL_CACHE": str(models),
        "USE_OLLAMA_EMBED": "false",
        "MEMORY_LLM_ENABLED": "false",
        "MEMORY_CROSS_RERANK": "off",
        "MEMORY_CODE_EMBED_MODEL": "",
        "TAM_TOOL_TELEMETRY": "false",
        "ANONYMIZED_TELEMETRY": "False",
    }


@contextmanager
def running(kind, folder):
    if kind == "simulated":
        with TamSimulator() as sim:
            yield Tam(kind, folder, {"mode": "remote", "url": sim.url}, {"TAM_API_TOKEN": TOKEN}, sim)
    elif kind in ("local", "embedding"):
        model = {"TAM_MODEL_CACHE": os.environ["TROUPE_TEST_EMBEDDER"]} if kind == "embedding" else {}
        store, env = str(folder / "store"), _offline(folder) | model
        yield Tam(kind, folder, {"command": _program("tam"), "memory_dir": store, "env": env})
    else:
        with _team_server(folder) as (url, token):
            yield Tam(kind, folder, {"mode": "remote", "url": url}, {"TAM_API_TOKEN": token})


@contextmanager
def _team_server(folder):
    command = [_program("tam-team"), "--root", folder / "team"]
    options = {"env": _offline(folder) | {"PATH": os.defpath}, "stdout": subprocess.DEVNULL, "cwd": folder}
    subprocess.run([*command, "user-add", "alice", "Alice"], check=True, **options)
    subprocess.run(
        [*command, "token-create", "--client", "hermes", "--out", "token", "alice"], check=True, **options
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"

    def is_up():
        try:
            return httpx.get(f"{url}/healthz", trust_env=False).is_success
        except httpx.TransportError:
            return False

    with subprocess.Popen(
        [*command, "serve", "--host", "127.0.0.1", "--port", str(port)], **options
    ) as server:
        try:
            eventually(is_up)
            yield url, (folder / "token").read_text().strip()
        finally:
            server.terminate()


def hermes(stage, *args, input=""):
    gateway = stage.gateway
    options = {"env": gateway.env, "cwd": gateway.root, "capture_output": True, "text": True, "timeout": 170}
    return subprocess.run([gateway.hermes, *args], input=input, **options)


def chat_in_cli(stage, text, script=lambda request: "Understood."):
    """The model's first request."""
    stage.model.script = script
    result = hermes(stage, "chat", "-Q", "-q", text)
    assert result.returncode == 0, result.stdout + result.stderr
    return stage.requests(text)[0]
