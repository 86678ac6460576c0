"""`troupe service`."""

import argparse
import os
import shutil
import sys
from pathlib import Path

from ...core.config import default_home
from ..setup import units
from ..setup.units import Service
from ..terminal.failure import Failure

_MANAGERS = {"launchd": units.launchd, "systemd": units.systemd}
# Named one by one, so that no secret ends up in a unit.
_CHATMUX_VARIABLES = ("CHATMUX_DATA_DIR", "CHATMUX_MCP_HOST", "CHATMUX_MCP_PORT")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "For the gateway, try `hermes gateway install` first. Nothing is installed or started."
    parser.add_argument("program", choices=("chatmux", "gateway"))
    parser.add_argument("--dir", type=Path, default=Path(), help="chatmux's checkout (default: here)")
    parser.add_argument(
        "--manager",
        choices=_MANAGERS,
        default="launchd" if sys.platform == "darwin" else "systemd",
        help="default: this system's",
    )


def run(args: argparse.Namespace) -> int:
    service = _chatmux(args.dir.expanduser().resolve()) if args.program == "chatmux" else _gateway()
    if not all(word.isprintable() for word in (*service.command, str(service.folder), *service.env.values())):
        raise Failure("a path or variable holds a line break or control character, which a unit cannot")
    unit = _MANAGERS[args.manager](service)
    print(unit.text, end="", flush=True)
    print(f"\nSave that as {unit.path}, then run:\n  {unit.start}", file=sys.stderr)
    return 0


def _chatmux(folder: Path) -> Service:
    if not (folder / "package.json").exists():
        raise Failure(f"{folder} has no package.json. Name chatmux's checkout with --dir")
    env = {name: os.environ[name] for name in ("PATH", *_CHATMUX_VARIABLES) if name in os.environ}
    return Service("troupe-chatmux", [_find("bun"), "run", "start"], folder, env)


def _gateway() -> Service:
    home = default_home().resolve()
    name = f"troupe-gateway-{home.name}" if home.parent.name == "profiles" else "troupe-gateway"
    env = {"PATH": os.environ.get("PATH", os.defpath), "HERMES_HOME": str(home)}
    return Service(name, [_find("hermes"), "gateway", "run"], home, env)


def _find(program: str) -> str:
    found = shutil.which(program, path=Path(sys.executable).parent) or shutil.which(program)
    if found is None:
        raise Failure(f"{program} is not on PATH")
    return os.path.abspath(found)
