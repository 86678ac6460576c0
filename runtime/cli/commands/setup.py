"""`troupe setup`."""

import argparse
import re
import sys
from contextlib import suppress

from ....actors.model.settings import is_group
from ....platforms.port import Manifest
from ....platforms.registry import MANIFESTS
from ...core.config import BadConfig, default_home
from ..setup.draft import Draft
from ..setup.interview import Interview
from ..terminal import dialogue
from ..terminal.failure import Failure

_ALIASES = {alias: name for name, manifest in MANIFESTS.items() for alias in manifest.aliases}
_FLAGS = {o.key: (m.label, o) for m in MANIFESTS.values() for o in m.options if o.help}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Credentials are asked for, or taken from the environment or .env; never from flags."
    parser.add_argument("platform", nargs="?", choices=[*MANIFESTS, *_ALIASES], type=str.lower)
    parser.add_argument(
        "--chat", action="append", default=[], help="a chat to enable, by name or id; repeatable"
    )
    parser.add_argument("--admin", action="append", default=[], help="an admin, by name or id; repeatable")
    parser.add_argument(
        "--dms",
        choices=("everyone", "hermes"),
        help="everyone (recommended) serves direct chats under the "
        "mandate; hermes leaves them to its pairing",
    )
    parser.add_argument("--mode", choices=("active", "observe"), help="observe stores, and never answers")
    parser.add_argument(
        "--history-days",
        type=int,
        metavar="N",
        help="keep messages this long, so that members can ask about them",
    )
    parser.add_argument(
        "--base-url", metavar="URL", help="a proxy, a private deployment, or chatmux's MCP URL"
    )
    parser.add_argument(
        "--sandbox", action="store_true", help="give members a shell, in a sandbox for each chat"
    )
    parser.add_argument("--guide", action="store_true", help="only print how to make the app")
    parser.add_argument("--offline", action="store_true", help="check nothing with the service; give ids")
    parser.add_argument("--no-input", action="store_true", help="never ask, as when input is not a terminal")
    for key, (label, option) in _FLAGS.items():
        with suppress(argparse.ArgumentError):  # Another package's flag may be taken.
            flag, about = f"--{key.replace('_', '-')}", f"{label}: {option.help}".replace("%", "%%")
            parser.add_argument(flag, dest=f"option {key}", metavar=option.metavar, help=about)


def run(args: argparse.Namespace) -> int:
    interactive = sys.stdin.isatty() and not args.no_input
    platform = _ALIASES.get(args.platform, args.platform) or _ask_platform(interactive)
    if args.guide:
        print(MANIFESTS[platform].guide)
        return 0
    try:
        draft = Draft(default_home(), platform)
        draft.credentials.update(MANIFESTS[platform].aliases.get(args.platform, {}))
        _fill(Interview(platform, draft, interactive, online=not args.offline), args)
        draft.save()
    except BadConfig as problem:
        raise Failure(str(problem)) from None
    _say_what_is_next(draft)
    return 0


def _ask_platform(interactive: bool) -> str:
    if not interactive:
        raise Failure(f"name a platform: {', '.join(MANIFESTS)}")
    labels = {name: entry.label for name, entry in MANIFESTS.items()}
    while len(picked := dialogue.choose("Which platform? A number or a name", labels)) != 1:
        pass
    return picked[0]


def _fill(interview: Interview, args: argparse.Namespace) -> None:
    draft, entry = interview.draft, MANIFESTS[interview.platform]
    chats, admins = (dialogue.words(",".join(values)) for values in (args.chat, args.admin))
    if entry.owns_membership and chats:
        raise Failure(f"{entry.label} decides which chats the bot is in, so --chat has no use there")
    flagged = {key: vars(args).get(f"option {key}") for key in _FLAGS}
    for key, value in (flagged | {"base_url": args.base_url, "mode": args.mode}).items():
        if value:
            draft.set(key, value.strip())
    if not entry.owns_membership:
        draft.add("enabled_chats", ())
    if interview.interactive:
        interview.settle_options()
    interview.settle_credentials()
    if not entry.owns_membership:
        interview.settle_admins(admins, interview.settle_chats(chats))
        _require_ids(draft, entry)
        interview.settle_dms(args.dms)
        if interview.online:
            interview.check_chats()
    elif admins:
        draft.add("admins", admins)
    if args.history_days is not None:
        draft.set("history_days", args.history_days)
    if args.sandbox:
        interview.give_a_shell()
    interview.offer_extras()


def _require_ids(draft: Draft, entry: Manifest) -> None:
    settings = draft.config().policy.settings
    for word in (*settings.enabled_chats, *settings.admins):
        if not (is_group(word) or re.fullmatch(entry.id_pattern, word)):
            raise Failure(
                f"{word} is no {entry.label} id, and no name that could be looked up. Nothing was written"
            )


def _say_what_is_next(draft: Draft) -> None:
    settings = draft.config().policy.written
    dialogue.heading(f"Wrote {draft.path}{' and .env' if draft.credentials else ''}")
    for key in ("enabled_chats", "admins", "dms"):
        if ids := getattr(settings, key):
            print(f"  {key}: {', '.join(ids)}")
    steps = {
        "hermes model": "" if draft.before.raw.get("model") else "choose a model",
        "hermes gateway run": "or `hermes gateway restart`, if it runs as a service",
        "troupe doctor": "check it all",
    }
    dialogue.heading("Next")
    for command, why in steps.items():
        if why:
            print(f"  {command:<20}# {why}")
    if settings.mode == "active":
        print("  Then mention the bot in a chat.")
    else:
        print("  The bot only observes. To let it answer, run setup again with --mode active.")
