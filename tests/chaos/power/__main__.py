"""Plays a short life. For each moment, it writes what a power cut would leave, and what is owed by then."""

import json
import sys
from pathlib import Path

import trio
import trio.testing
from support.world import ADA, BEN, World

from .disk import Disk


async def live(home, cuts):
    disk, owed = Disk(home), {"said": [], "files": [], "to download": {}}

    def cut():
        folder = cuts / str(len(list(cuts.glob("*.json"))))
        disk.write_remains(folder)
        folder.with_suffix(".json").write_text(json.dumps(owed))

    async def say(person, text, chat, **fields):
        message = world.message(person, text, chat, **fields)
        # The service has a file only until the bot has had time to fetch it.
        owed["to download"] = {file.id: world.service.files[file.id].decode() for file in message.attachments}
        await world.submit(message, settle=False)
        owed["said"].append((chat, text))
        owed["files"] += [(chat, text) for text in owed["to download"].values()]
        cut()
        await world.settle()
        owed["to download"] = {}

    disk.watch(before_each=cut)
    async with trio.open_nursery() as nursery:
        world = await World(nursery, home).start(history_days=30)
        for chat in ("C1", "C2"):
            await say(ADA, f"The launch of {chat} is on Friday", chat)
            await say(ADA, "Here is the plan", chat, files=[("plan.txt", "file", f"Plan of {chat}".encode())])
            await say(BEN, "When is the launch?", chat, mentions_us=True)
        # A clear replaces the chat's key, so a cut must leave the old one or the new.
        for kind in ("said", "files"):
            owed[kind] = [(chat, text) for chat, text in owed[kind] if chat != "C1"]
        await world.ask(ADA, "/tag admin clear")
        await say(ADA, "A fresh start", "C1")
        await world.crash()
    cut()


trio.run(live, *map(Path, sys.argv[1:]), clock=trio.testing.MockClock(autojump_threshold=0))
