"""Files that have launchd or systemd keep a program running for one user."""

import plistlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

RESTART_SECONDS = 10


@dataclass(frozen=True)
class Service:
    name: str
    command: Sequence[str]
    folder: Path
    env: Mapping[str, str]


@dataclass(frozen=True)
class Unit:
    text: str
    # Where to save it, and how to start it then.
    path: str
    start: str


def launchd(service: Service) -> Unit:
    log = str(Path.home() / "Library" / "Logs" / f"{service.name}.log")
    agent = {
        "Label": service.name,
        "ProgramArguments": list(service.command),
        "WorkingDirectory": str(service.folder),
        "EnvironmentVariables": dict(service.env),
        "RunAtLoad": True,
        "KeepAlive": True,
        "ThrottleInterval": RESTART_SECONDS,
        "Umask": 0o077,
        "StandardOutPath": log,
        "StandardErrorPath": log,
    }
    path = f"~/Library/LaunchAgents/{service.name}.plist"
    return Unit(
        plistlib.dumps(agent, sort_keys=False).decode(), path, f"launchctl bootstrap gui/$(id -u) {path}"
    )


def systemd(service: Service) -> Unit:
    program, *arguments = service.command
    # Variables are expanded in the arguments alone.
    command = " ".join(map(_quoted, [program, *(word.replace("$", "$$") for word in arguments)]))
    lines = [
        "[Unit]",
        f"Description={service.name}",
        "",
        "[Service]",
        f"ExecStart={command}",
        f"WorkingDirectory={str(service.folder).replace('%', '%%')}",
        *(f"Environment={_quoted(f'{name}={value}')}" for name, value in service.env.items()),
        "Restart=always",
        f"RestartSec={RESTART_SECONDS}",
        "UMask=0077",
        "",
        "[Install]",
        "WantedBy=default.target",
        "",
    ]
    start = f"systemctl --user enable --now {service.name} && loginctl enable-linger"
    return Unit("\n".join(lines), f"~/.config/systemd/user/{service.name}.service", start)


def _quoted(word: str) -> str:
    escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return f'"{escaped}"'
