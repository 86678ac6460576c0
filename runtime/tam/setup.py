"""`hermes memory setup tam` and `hermes memory status`."""

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict
from getpass import getpass
from pathlib import Path
from typing import Any

import trio

from ...platforms.port import NeedsOperator, Outage
from . import settings as tam_json
from .server import connect
from .settings import TOKEN_VARIABLE, Settings, environment

_QUESTIONS = {
    "local": {"command": "Command that starts TAM", "memory_dir": "Data folder (empty for TAM's own)"},
    "remote": {"url": "Address of the team server"},
}


def run(home: Path, save_secret: Callable[[str, str], object], choose_provider: Callable[[], object]) -> None:
    """Nothing is saved unless TAM answers."""
    env = environment(home)
    try:
        written = _ask_settings(tam_json.read(home))
        settings, warnings = tam_json.interpret(written)
        token = _ask_token(env) if settings.mode == "remote" else ""
        print("  Connecting. A first start may download TAM's models.")
        version = trio.run(_version, settings, env | {TOKEN_VARIABLE: token}, home)
    except (Outage, NeedsOperator) as why:
        raise SystemExit(f"  TAM is not available: {why}\n  Nothing was changed.") from None
    tam_json.write(home, written)
    if token:
        save_secret(TOKEN_VARIABLE, token)
    choose_provider()
    for line in (*warnings, f"Connected to {version}.", "New sessions will use it."):
        print(f"  {line}")


def status(home: Path) -> dict[str, Any]:
    try:
        settings, warnings = tam_json.interpret(tam_json.read(home))
    except NeedsOperator as why:
        return {"problem": str(why)}
    # The values under `env` may be keys.
    shown = asdict(settings) | {"args": " ".join(settings.args), "env": ", ".join(settings.env)}
    unused = ("url",) if settings.mode == "local" else ("command", "args", "memory_dir", "env")
    shown |= {"problem": _obstacle(settings, environment(home)), "warnings": "; ".join(warnings)}
    return {key: value for key, value in shown.items() if key not in unused and value not in ("", None)}


def _obstacle(settings: Settings, env: Mapping[str, str]) -> str | None:
    """What is wrong, as far as can be told without connecting."""
    try:
        if settings.mode == "local":
            tam_json.command(settings, env)
        else:
            tam_json.endpoint(settings)
            tam_json.token(env)
    except NeedsOperator as why:
        return str(why)
    return None


def _ask_settings(before: Mapping[str, Any]) -> dict[str, Any]:
    written, defaults = dict(before), asdict(Settings())

    def ask(key: str, question: str) -> None:
        current = written.get(key) or defaults[key]
        print(f"  {question}{f' [{current}]' if current else ''}: ", end="", flush=True)
        written[key] = sys.stdin.readline().strip().strip("'\"") or current

    ask("mode", "Mode: local (runs TAM itself) or remote (a team server)")
    written["mode"] = tam_json.interpret({"mode": written["mode"]})[0].mode
    for key, question in (_QUESTIONS[written["mode"]] | {"project": "Project"}).items():
        ask(key, question)
    # Later sessions start in other folders.
    for key in ("memory_dir", *(["command"] if os.sep in str(written.get("command")) else [])):
        if written.get(key) and not (path := os.path.expanduser(str(written[key]))).startswith("~"):
            written[key] = os.path.abspath(path)
    return written


def _ask_token(env: Mapping[str, str]) -> str:
    current = env.get(TOKEN_VARIABLE, "")
    question = f"  Token{' [keep the saved one]' if current else ''}: "
    return (getpass(question) if sys.stdin.isatty() else sys.stdin.readline()).strip() or current


async def _version(settings: Settings, env: Mapping[str, str], home: Path) -> str:
    async with connect(settings, env, home) as server:
        return server.version
