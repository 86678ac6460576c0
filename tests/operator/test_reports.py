"""What `why` and `status` say of chats that are silent, unknown or named."""

import pytest
from hermes_troupe.runtime.admin.operations import context, queues, status, why
from hermes_troupe.runtime.admin.operations.site import Refusal
from hermes_troupe.runtime.cli.terminal.shared import labelled
from support.world import BEN, Service, World


class ListingService(Service):
    listings = 0

    async def list_chats(self):
        self.listings += 1
        return {"C1": "#General", "C2": "#quiet", "C8": "twin", "C9": "twin"}

    async def list_members(self, chat):
        return []


@pytest.fixture
async def world(nursery, tmp_path, autojump_clock):
    return await World(nursery, tmp_path, ListingService()).start(enabled_chats=["C1", "C2"])


async def test_what_only_looked_like_a_mention_is_explained(world, autojump_clock):
    async def rules():
        return [each["rule"] for each in (await why.explain(world.site, "C1"))["messages"]]

    await world.say(BEN, "some talk")
    await world.ask(BEN, "hello")
    assert await rules() == ["mention"]
    await world.say(BEN, "@Hermes typed by hand")
    assert await rules() == ["mention", "not_addressed"]


@pytest.mark.parametrize(
    ("written", "words"),
    [
        *((chat, "enabled, but nothing from it has arrived") for chat in ("C2", "slack/C2", "#quiet")),
        ("C7", "No such chat is enabled"),
    ],
)
async def test_a_chat_that_has_not_spoken(world, autojump_clock, written, words):
    await world.settle()
    [note] = (await why.explain(world.site, written))["notes"]
    assert words in note


async def test_chats_go_by_their_names_which_are_asked_for_once(world, autojump_clock):
    await world.ask(BEN, "hello")
    autojump_clock.autojump_threshold = float("inf")  # Else the list goes stale while a thread reads files.
    assert [chat["name"] for chat in (await status.report(world.site))["conversations"]] == ["#General"]
    assert (await why.explain(world.site, "general"))["chat"] == "slack/C1"
    assert await queues.audit(world.site, "#general", 9) == await queues.audit(world.site, "C1", 9)
    assert "Re: hello" in (await context.show(world.site, "chat-memory", chat="#general"))["text"]
    with pytest.raises(Refusal, match="write slack/C8 or slack/C9"):
        await why.explain(world.site, "twin")
    assert world.service.listings == 1


def test_a_name_cannot_steer_the_terminal():
    assert labelled("C1", "a\x1b[2J\nb") == "a�[2J�b (C1)"


@pytest.mark.parametrize("command", ["status", "why C1", "inbox", "outbox", "audit", "cursor"])
def test_looking_makes_no_store_and_no_master_key(home, command):
    home.config.write_text("platforms: {slack: {extra: {troupe: {enabled_chats: C1}}}}")
    assert home.troupe(*command.split())[0] == 0
    assert list(home.path.iterdir()) == [home.config]
