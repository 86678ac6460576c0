"""A native clear through the real connector and tree, on a machine whose clock is wrong."""

import time

import pytest
from hermes_troupe.actors.store import messages
from hermes_troupe.platforms.simulators.slack import SlackSimulator
from hermes_troupe.platforms.slack import connector
from support.link import until
from support.world import World


class SlackWorld(World):
    def __init__(self, nursery, home, sim, error):
        super().__init__(nursery, home)
        self.service.build = connector.build
        self.now = lambda: time.time() + error
        self.block |= {"enabled_chats": [sim.chats[0]], "admins": [sim.people["Ada"]], **sim.settings}
        (home / ".env").write_text("".join(f"{name}={value}\n" for name, value in sim.env.items()))

    async def settle(self, seconds=0):
        await until(lambda: self.tree.branches["slack"].health.state == "up")


@pytest.mark.parametrize("error", [-30, 30])
async def test_a_native_clear_takes_the_password_and_spares_the_next_question(nursery, tmp_path, error):
    with SlackSimulator() as sim:
        world = await SlackWorld(nursery, tmp_path, sim, error).start()
        chat, ada = sim.chats[0], sim.people["Ada"]
        sim.say(chat, ada, "the password is PELICAN")
        sim.command(chat, ada, "/tag admin clear")
        await until(lambda: any("Cleared" in post.text for post in sim.posted))
        assert await world.read(messages.recent, 9, chat=chat) == []
        sim.say(chat, ada, "what next?", mention=True)
        await until(lambda: any("Re: what next?" in post.text for post in sim.posted))
        await world.crash()
