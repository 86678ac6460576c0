"""`troupe status`."""

import argparse
from collections.abc import Mapping
from typing import Any

from ....actors.permissions.budgets import figure
from ...admin.operations import status
from ..terminal.shared import add_json_flag, ask, labelled, print_json, print_table, when

_LACKS = {
    "stores_before_ack": "a crash can lose a message",
    "hears_chatter": "only what addresses the bot arrives",
    "catches_up": "what is said while it is down may be missed",
    "reports_deletions": "deletions are not seen",
    "settles_sends": "a send in doubt is held for you",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--check", action="store_true", help="exit 1 unless the gateway and every platform are up"
    )
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    report = ask(status.report)
    (print_json if args.json else _show)(report)
    states = {connection["state"] for connection in report["connections"]}
    return int(args.check and (states != {"up"} or bool(report["store_trouble"])))


def _show(report: Mapping[str, Any]) -> None:
    print(f"The gateway is {report['gateway']}.")
    if report["store_trouble"]:
        print(f"Nothing is being acknowledged: {report['store_trouble']}")
    print()
    print_table(
        ("Platform", "State", "Since", "Last event", "Why"),
        (
            (c["platform"], c["state"], when(c["since"]), when(c["last_event"]), c["reason"])
            for c in report["connections"]
        ),
        empty="No platform has a troupe block. Run `troupe setup`.",
    )
    for connection in report["connections"]:
        for warning in connection["warnings"].values():
            print(f"  ! {connection['platform']}: {warning}")
        if lacking := [_LACKS[name] for name, holds in connection["guarantees"].items() if not holds]:
            print(f"  {connection['platform']}: {'; '.join(lacking)}")
        if users := [f"{labelled(u['id'], u['name'])}, {u['how']}" for u in connection["hermes_users"]]:
            print(
                f"  {connection['platform']}: outside enabled chats, Hermes's "
                f"whole agent serves {'; '.join(users)}"
            )
    for trouble in report["troubles"]:
        print(f"  ! {trouble['what']} {trouble['fix']}")
    print()
    print_table(
        ("Chat", "Running", "Queued", "Used today", "Context window"),
        (
            (
                labelled(f"{c['platform']}/{c['chat']}", c["name"]),
                c["running"],
                c["queued"],
                _budgets(c),
                _gauge(c["context"]),
            )
            for c in report["conversations"]
        ),
        empty="No enabled chat has spoken yet.",
    )
    if archived := [chat for chat in report["conversations"] if chat["history"]]:
        print()
        print_table(("History of", "Days", "Messages", "Back to", "Its past"), map(_history, archived))
    if report["approvals"]:
        print()
        print_table(
            ("Approval", "Chat", "State", "Tool", "Asked by", "Expires"),
            (
                (a["id"], a["chat"], a["state"], a["tool"], a["requester"], when(a["expires_at"]))
                for a in report["approvals"]
            ),
        )
    print(
        f"\nOutbox: {report['unsent']} waiting, {len(report['held'])} held, "
        f"{report['undelivered']} undelivered. Inbox: {report['quarantined']} quarantined."
    )


def _history(chat: Mapping[str, Any]) -> tuple[object, ...]:
    history = chat["history"]
    past = [
        history["state"],
        history["reason"],
        history["unreadable"] and f"{history['unreadable']:,} could not be read",
        history["unindexed"] and f"{history['unindexed']:,} to index",
    ]
    name = labelled(f"{chat['platform']}/{chat['chat']}", chat["name"])
    return (
        name,
        history["days"],
        f"{history['messages']:,}",
        when(history["oldest"]),
        "; ".join(filter(None, past)),
    )


def _budgets(chat: Mapping[str, Any]) -> str:
    used, limits = chat["used_today"], chat["limits"]
    return ", ".join(
        f"{metric} {figure(metric, used.get(metric, 0))}"
        + (f"/{figure(metric, limits[metric])}" if metric in limits else "")
        for metric in {**used, **limits}
    )


def _gauge(gauge: Mapping[str, Any] | None) -> str:
    if gauge is None:
        return ""
    window = f" of {gauge['window']:,}" if gauge["window"] else ""
    return f"{gauge['used']:,}{window} tokens, {gauge['compactions']} compactions"
