"""What `register()` does. It runs on every start of Hermes, so it imports little and starts nothing."""

import argparse
import logging
import os
import re
import sys
from functools import partial
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ...actors.model.tools import SCHEMAS
from ...platforms.registry import MANIFESTS
from ..core import blocks
from ..tam import stub
from . import hooks

log = logging.getLogger(__name__)


def install(ctx: Any) -> None:
    if sys.platform == "win32":
        raise RuntimeError("hermes-troupe runs on Linux and macOS. On Windows, run Hermes under WSL.")
    from hermes_cli.config import get_env_value, load_config_readonly
    from hermes_constants import get_hermes_home

    # Names first: if anything later fails, the built-in adapters still stay out.
    claimed = blocks.claims(load_config_readonly(), get_env_value, get_hermes_home())
    for name in claimed:
        _claim(ctx, name)
    hooks.install(ctx)
    ctx.register_cli_command("troupe", "Hermes in shared chats and tasks", _configure_cli, _run_cli)
    for schema in SCHEMAS.values():
        hooks.add_tool(ctx, "troupe", schema)
    # A named profile may run the turns of a platform that another profile connects.
    for name in MANIFESTS if Path(get_hermes_home()).parent.name == "profiles" else claimed:
        for schema in MANIFESTS[name].tools:
            hooks.add_tool(ctx, name, dict(schema))
    stub.install(get_hermes_home())


def _claim(ctx: Any, name: str) -> None:
    from gateway.platform_registry import PlatformEntry

    manifest, unfit = MANIFESTS[name], None
    if manifest.wraps:
        try:
            _wrap(ctx, name)
            return
        except Exception as error:  # noqa: BLE001 - claimed all the same, or Hermes's own would answer unguarded
            unfit = f"Hermes's own {manifest.label} adapter cannot be loaded ({error!r})"
    takes_parser = manifest.chat_reference and hasattr(PlatformEntry, "parse_target_ref_fn")
    ctx.register_platform(
        name,
        manifest.label,
        partial(_build_adapter, ctx, name, unfit=unfit),
        _has_dependencies,
        is_connected=lambda config: True,
        env_enablement_fn=lambda: {"served_by": "troupe"},
        apply_yaml_config_fn=partial(_export_allowlists, name),
        standalone_sender_fn=partial(_send_standalone, name),
        cron_deliver_env_var=manifest.home_variable or f"{name.upper()}_HOME_CHANNEL",
        **({"parse_target_ref_fn": partial(_read_reference, name)} if takes_parser else {}),
    )


def _wrap(ctx: Any, name: str) -> None:
    """Register the platform just as Hermes's plugin does, but for who builds the adapter."""
    entry: dict[str, Any] = {}
    import_module(MANIFESTS[name].wraps).register(SimpleNamespace(register_platform=entry.update))
    # Its own check would keep Hermes from building any adapter, and nobody could then say why.
    has_library = entry.pop("ensure_deps_fn", None) or entry["check_fn"]
    factory = partial(_build_wrapped, ctx, name, entry["adapter_factory"], has_library)
    ctx.register_platform(**entry | {"adapter_factory": factory, "check_fn": _has_dependencies})


def _build_wrapped(ctx: Any, name: str, factory: Any, has_library: Any, config: Any) -> Any:
    if not has_library():
        return _build_adapter(
            ctx, name, config, f"its library is missing: pip install 'hermes-troupe[{name}]'"
        )
    try:
        return _late(".wrapped.adapter").wrap(ctx, name, factory, config)
    except Exception as error:  # noqa: BLE001
        return _build_adapter(
            ctx, name, config, f"Hermes's own adapter has changed ({error}); upgrade hermes-troupe"
        )


def _export_allowlists(name: str, config: Any, section: Any) -> None:
    """The gateway reads only the variables. The adapters that we replace filled them from the config."""
    platform = blocks.platform_section(config, name)
    for key in ("allowed_users", "allow_bots"):
        for place in (section, platform, blocks.section(platform, "extra")):
            if allowed := blocks.section(place).get(key):
                listed = allowed if isinstance(allowed, list) else [allowed]
                os.environ.setdefault(f"{name}_{key}".upper(), ",".join(map(str, listed)))


def _read_reference(name: str, written: str) -> tuple[str, None] | None:
    """None leaves it to Hermes, whose directory has the operator's aliases."""
    from gateway.channel_directory import resolve_channel_name

    # It also matches by prefix, which would turn `@ada` into `@adam`, or a chat into one of its sessions.
    listed = resolve_channel_name(name, written) or written
    is_ours = re.fullmatch(MANIFESTS[name].chat_reference, written) and listed.startswith(written)
    return (written, None) if is_ours else None


def _late(module: str) -> Any:
    return import_module(module, __package__)


def _has_dependencies() -> bool:
    problem = _late("..core.dependencies").missing()
    if problem:
        log.error("%s", problem)
    return not problem


def _build_adapter(ctx: Any, name: str, config: Any, unfit: str | None = None) -> Any:
    def refuse(*_: Any) -> Any:
        raise _late("...platforms.port").NeedsOperator(unfit)

    adapter = _late(".adapter").TroupeAdapter(ctx, name, config, refuse if unfit else None)
    adapter.typed_command_prefix = MANIFESTS[name].command_prefix
    return adapter


async def _send_standalone(name: str, config: Any, chat_id: str, message: str, **options: Any) -> Any:
    return await _late(".standalone").send(name, chat_id, message, **options)


def _configure_cli(parser: argparse.ArgumentParser) -> None:
    # No option is Hermes's to read, --help included.
    parser.prefix_chars = "\0"
    parser.add_argument("words", nargs=argparse.REMAINDER)


def _run_cli(args: argparse.Namespace) -> None:
    raise SystemExit(_late("..core.dependencies").missing() or _late("..cli.main").main(args.words))
