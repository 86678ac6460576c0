"""`troupe context`."""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...admin.operations import context
from ..terminal.failure import Failure
from ..terminal.shared import add_json_flag, ask, print_json, print_table


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "`edit` opens $VISUAL or $EDITOR, and saves only if nobody changed the file meanwhile."
    parser.add_argument("action", nargs="?", choices=("list", "show", "edit"), default="list")
    parser.add_argument("name", nargs="?", help="a file, as `list` names it")
    whose = parser.add_mutually_exclusive_group()
    whose.add_argument("--profile", help="a named Hermes profile")
    whose.add_argument("--chat", help="what this conversation really gets")
    parser.add_argument("--from", dest="source", metavar="FILE", help="edit: the new text; - for stdin")
    parser.add_argument("--hash", help="with --from: the file's hash when you read it, from `list`")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    if args.action == "list":
        listing = ask(context.listing, args.profile, args.chat)
        return print_json(listing) if args.json else _print_listing(listing)
    if not args.name:
        raise Failure(f"name the file to {args.action}, such as SOUL.md; `troupe context list` shows them")
    if bool(args.source) != bool(args.hash):
        raise Failure("--from and --hash go together; `troupe context list` shows each file's hash")
    file = ask(context.show, args.name, args.profile, args.chat)
    if args.action == "show":
        if args.json:
            return print_json(file)
        print(file["text"].removesuffix("\n"))
        return 0
    if not file["editable"]:
        raise Failure(f"{file['name']} cannot be edited here. {file['takes_effect']}")
    saved = _save(args, _text_of(args.source), args.hash) if args.source else _edit(args, file)
    if args.json:
        return print_json(saved)
    unchanged = saved["hash"] == file["hash"]
    print(
        "Nothing changed." if unchanged else f"Saved {saved['name']}, {_size(saved)}. {saved['takes_effect']}"
    )
    return 0


def _print_listing(listing: Mapping[str, Any]) -> int:
    sealed = " This chat is sealed: it gets its own memory, and neither USER.md nor MEMORY.md."
    print(f"Profile {listing['profile']}.{sealed if listing['sealed'] else ''}\n")
    print_table(
        ("File", "What", "Size", "Hash", "Path"),
        ((f["name"], f["title"], f["problem"] or _size(f), f["hash"], f["path"]) for f in listing["files"]),
    )
    print("", *dict.fromkeys(file["takes_effect"] for file in listing["files"]), sep="\n")
    return 0


def _size(file: Mapping[str, Any]) -> str:
    return f"{file['chars']:,}" + (f" of {file['limit']:,}" if file["limit"] else "") + " characters"


def _edit(args: argparse.Namespace, file: dict[str, Any]) -> dict[str, Any]:
    """The draft outlives any refusal."""
    handle, name = tempfile.mkstemp(prefix="troupe-", suffix=f"-{Path(file['name']).name}")
    with os.fdopen(handle, "wb") as draft:
        draft.write(file["text"].encode())
    try:
        _run_editor(name)
        text = _text_of(name)
        saved = file if text == file["text"] else _save(args, text, file["hash"])
    except Failure as failure:
        raise Failure(f"{failure}. Your text is in {name}") from None
    Path(name).unlink()
    return saved


def _run_editor(path: str) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    try:
        subprocess.run([*shlex.split(editor), path], check=True)
    except (OSError, ValueError, subprocess.CalledProcessError):
        raise Failure(f"the editor {editor!r} failed or did not start; set EDITOR, or use --from") from None


def _text_of(source: str) -> str:
    try:
        return (sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Failure("the new text is not UTF-8; save it as UTF-8") from None
    except OSError as error:
        raise Failure(f"{source} cannot be read: {error.strerror}") from None


def _save(args: argparse.Namespace, text: str, opened_hash: str) -> dict[str, Any]:
    return ask(context.save, args.name, text, opened_hash, args.profile, args.chat)
