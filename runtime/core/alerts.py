"""One direct message to the admins when a trouble begins, and one when it is over."""

from collections.abc import Iterator, Mapping

import trio

from ...actors.model.wording import inline
from ...actors.store import state
from ...actors.store.transaction import Tx
from . import troubles
from .config import BROKEN_CHAT
from .link import PlatformLink
from .reload import REFUSED
from .tree import Tree
from .troubles import Trouble

CHECK_SECONDS = 30
# Services drop connections for a moment all the time.
DOWN_SECONDS = 300
_KEY = "alerts"
# By a trouble's key, the platforms whose admins were told of it.
Told = dict[str, list[str]]


async def run(tree: Tree) -> None:
    store = tree.store
    told: Told = (await store.insist(state.load, state.OURS, _KEY, if_damaged="")).get(_KEY) or {}
    while True:
        await trio.sleep(CHECK_SECONDS)
        links = dict(tree.links)
        found = [
            *await store.read(troubles.in_store, {name: link.policy for name, link in links.items()}),
            *troubles.on_disk(store.folders.data, Trouble("disk").key in told),
            *_of_connections(tree, told),
        ]
        standing = {trouble.key: trouble for trouble in found}
        # A trouble that nobody can be told of yet waits for someone.
        through = {key: told.get(key) or _route(tree, trouble) for key, trouble in standing.items()}
        if (now_told := {key: names for key, names in through.items() if names}) != told:
            await store.insist(_tell, links, standing, told, now_told)
            told = now_told


def _of_connections(tree: Tree, told: Told) -> Iterator[Trouble]:
    for name, branch in list(tree.branches.items()):
        health, down = (
            branch.health,
            Trouble("down", name, details={"reason": branch.health.reason or "no answer"}),
        )
        has_lasted = tree.store.now() - health.since >= DOWN_SECONDS
        if health.state != "up" and (health.state == "stopped" or has_lasted or down.key in told):
            yield down
        warnings = branch.link.warnings if branch.link else {}
        if faults := [text for code, text in warnings.items() if code.startswith((REFUSED, BROKEN_CHAT))]:
            # YAML's errors quote the file in later lines, and it may hold secrets.
            yield Trouble("config", name, details={"reason": inline(faults[0].partition("\n")[0], 400)})


def _route(tree: Tree, trouble: Trouble) -> list[str]:
    able = [
        name
        for name, link in tree.links.items()
        if link.policy.settings.admins and link.policy.settings.mode == "active"
    ]
    up = [name for name in able if tree.branches[name].health.state == "up"]
    if not trouble.platform:
        return up
    if trouble.platform in up:
        return [trouble.platform]
    # Sending may work while receiving does not, and if not, the message waits in the outbox.
    return up[:1] or [name for name in able if name == trouble.platform]


def _tell(
    tx: Tx, links: Mapping[str, PlatformLink], standing: Mapping[str, Trouble], before: Told, now: Told
) -> None:
    for key in sorted(before.keys() ^ now.keys()):
        for link in (links[name] for name in (before | now)[key] if name in links):
            language = "zh" if link.policy.settings.language == "zh" else "en"
            if key in now:
                text = f"{standing[key].say('', language)} {standing[key].say('_fix', language)}"
            else:
                kind, platform, chat = key.split(":", 2)
                text = Trouble(kind, platform, chat).say("_over", language)
            link.post_to_admins(tx, text)
    state.save(tx, state.OURS, {_KEY: now})
