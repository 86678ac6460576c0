"""A real `hermes gateway run` in a throwaway home, set up to call nothing but its model."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from dotenv import set_key
from ruamel.yaml import YAML

from ...actors.store.removal import remove_tree

START_DEADLINE = 120.0

OFFLINE = {
    "plugins": {"enabled": ["troupe"], "auto_update_check_hours": 0},
    # Discord's tools ask discord.com what they may do.
    "agent": {
        "api_max_retries": 1,
        "auto_recovery_cycles": 0,
        "disabled_toolsets": ["discord", "discord_admin"],
    },
    "approvals": {"mode": "manual"},
    "auxiliary": {"title_generation": {"enabled": False}},
    "curator": {"enabled": False},
    "model_catalog": {"enabled": False},
    "nous": {"guest": False},
    "onboarding": {"profile_build": "off"},
    "security": {"tirith_enabled": False, "allow_lazy_installs": False},
    "updates": {"check": False},
}
# Hermes downloads these catalogues unless it finds fresh copies.
CACHES = {
    "models_dev_cache.json": {"none": {"models": {}}},
    "cache/plugin-catalog.json": {"entries": [], "removed": []},
}


class GatewayError(Exception):
    pass


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it, mapping by mapping."""
    result = dict(base)
    for key, value in changes.items():
        both_mappings = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        result[key] = merged(base[key], value) if both_mappings else value
    return result


class Gateway:
    """Entering makes the home and leaving removes it. In between, start and stop it at will.

    `blocks` are troupe blocks by platform, `config` is laid over config.yaml, `credentials` go to the
    home's .env file, and `env` to the environment of each process.
    """

    def __init__(
        self,
        model_url: str,
        blocks: Mapping[str, Mapping[str, Any]] = {},
        *,
        config: Mapping[str, Any] = {},
        credentials: Mapping[str, str] = {},
        env: Mapping[str, str] = {},
        hermes: Path | None = None,
    ) -> None:
        model = {
            "provider": "custom",
            "default": "scripted",
            "base_url": model_url,
            "api_key": "unused",
            "context_length": 128_000,
            "supports_vision": True,
        }
        platforms = {name: {"extra": {"troupe": dict(block)}} for name, block in blocks.items()}
        self.config = merged({**OFFLINE, "model": model, "platforms": platforms}, config)
        self.hermes = hermes or Path(sys.executable).with_name("hermes")
        self.command: list[str | Path] = [self.hermes]
        self.process: subprocess.Popen[bytes] | None = None
        self._credentials = credentials
        self._extra_env = env

    def __enter__(self) -> Self:
        # The home holds Unix sockets, whose paths must be short. The default folder on macOS is not.
        self.root = Path(tempfile.mkdtemp(prefix="troupe-", dir="/tmp")).resolve()
        self.home = self.root / "hermes"  # Under pytest, Hermes 0.22 refuses ~/.hermes as a live home.
        self.data = self.home / "plugin-data" / "troupe"
        for name, content in CACHES.items():
            (self.home / name).parent.mkdir(parents=True, exist_ok=True)
            (self.home / name).write_text(json.dumps(content))
        (self.root / "tmp").mkdir()
        for name, value in self._credentials.items():
            set_key(self.home / ".env", name, value, quote_mode="auto")
        self.configure({})
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.kill()
        remove_tree(self.root)

    @property
    def env(self) -> dict[str, str]:
        """None of the caller's own credentials or proxies are in it."""
        return {
            "PATH": f"{self.hermes.parent}{os.pathsep}{os.defpath}",
            "HOME": str(self.root),
            "HERMES_HOME": str(self.home),
            "TMPDIR": str(self.root / "tmp"),
            "LANG": "C.UTF-8",
            "PYTHONUNBUFFERED": "1",
            **self._extra_env,
        }

    def configure(self, changes: Mapping[str, Any]) -> None:
        """Lay `changes` over the config, and write it for the next start."""
        self.config = merged(self.config, changes)
        yaml = YAML(typ="safe", pure=True)
        yaml.default_flow_style = False
        yaml.version = (1, 1)  # As Hermes reads it, where a bare `off` is false.
        yaml.dump(self.config, self.home / "config.yaml", transform=lambda text: text.partition("---\n")[2])

    def launch(self) -> subprocess.Popen[bytes]:
        """Return at once."""
        with (self.root / "gateway.out").open("ab") as output:
            self.process = subprocess.Popen(
                [*self.command, "gateway", "run"],
                env=self.env,
                cwd=self.root,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        return self.process

    def start(self) -> None:
        """Return once Hermes says that it is running."""
        process = self.launch()
        deadline = time.monotonic() + START_DEADLINE
        while not self._is_ready(process.pid):
            if process.poll() is not None or time.monotonic() > deadline:
                raise GatewayError(f"The gateway did not start. Its log ends:\n{self.logs()[-3000:]}")
            time.sleep(0.05)

    def stop(self) -> None:
        """SIGTERM, as a service manager does."""
        if self.process:
            self.process.terminate()
            self.process.wait(timeout=START_DEADLINE)

    def kill(self) -> None:
        """`kill -9`."""
        if self.process:
            self.process.kill()
            self.process.wait()

    def restart(self) -> None:
        self.stop()
        self.start()

    def troupe(self, *args: str, input: str = "") -> subprocess.CompletedProcess[str]:
        """Run an operator's command against this home."""
        command = [str(self.hermes.with_name("troupe")), *args]
        return subprocess.run(
            command, env=self.env, cwd=self.root, input=input, capture_output=True, text=True, timeout=120
        )

    def logs(self) -> str:
        files = [*sorted(self.home.glob("logs/*.log")), *self.root.glob("gateway.out")]
        return "\n".join(f"==> {file.name}\n{file.read_text(errors='replace')}" for file in files)

    def _is_ready(self, pid: int) -> bool:
        try:
            state = json.loads((self.home / "gateway_state.json").read_text())
        except (FileNotFoundError, json.JSONDecodeError):
            return False
        return state.get("pid") == pid and state.get("gateway_state") in ("running", "degraded")
