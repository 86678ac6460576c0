"""Every `/tag` command answers, in the chat's language, about that chat alone."""

import re

import pytest
from hermes_troupe.actors.chat.commands.tag import COMMANDS
from hermes_troupe.actors.model.slash import tag_words
from support.world import ADA, BEN


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("/tag", ""),
        ("  /TAG   admin count ", "admin count"),
        ("／tag\u3000status", "status"),
        ("!tag\u00a0help", "help"),
        ("/admin clear", "admin clear"),
        ("/standing list", "standing list"),
        ("/administrator", None),
        ("/tagline", None),
        ("what does /tag do?", None),
    ],
)
def test_commands_as_people_type_them(typed, words):
    assert tag_words(typed) == words


async def test_every_command_answers_in_both_languages_and_admin_commands_refuse_members(world):
    await world.start(chats={"C2": {"language": "zh"}})
    for name, entry in COMMANDS.items():
        if name == "admin disable":
            continue
        refused = "Permission denied" in await world.reply_to(BEN, f"/tag {name}")
        assert refused == (entry.who == "admins"), name
        assert await world.reply_to(ADA, f"/tag {name.upper()}"), name
        assert re.search("[\u4e00-\u9fff]|tier0=", await world.reply_to(ADA, f"/tag {name}", chat="C2")), name
    assert not world.agent.asked


async def test_the_language_follows_the_latest_question(world):
    await world.start()
    await world.ask(BEN, "今天的会议几点？")
    assert "今日用量" in await world.reply_to(BEN, "/tag usage")
    await world.ask(BEN, "会議はいつですか")
    assert "Usage today" in await world.reply_to(BEN, "/tag usage")


async def test_a_mistyped_command_gets_its_form(world):
    await world.start()
    assert (
        await world.reply_to(ADA, "/tag grant Ben")
        == "Usage: `/tag grant <person> <tool> for <duration> [<n> uses]`"
    )
    assert "Usage: `/tag admin clear`" in await world.reply_to(ADA, "/tag admin clear not really")
    assert "Unknown command `ˋ**x**`" in await world.reply_to(ADA, "/tag `**x**")


async def test_reports_show_only_the_asking_chat(world):
    await world.start()
    await world.say(BEN, "the demo moved to 15:00")
    await world.ask(ADA, "when is the demo?")
    assert await world.reply_to(ADA, "/tag admin count") == "`tier0=3 tier1=1 standing_jobs=0`"
    assert re.search(r"`Ben`.*`the demo moved to 15:00`: \w", await world.reply_to(BEN, "/tag why"))
    elsewhere = [
        await world.reply_to(ADA, f"/tag {name}", chat="C2")
        for name in ("status", "why", "memory", "admin audit")
    ]
    assert "tier0=0 tier1=0" in elsewhere[0]
    assert not re.search("C1|demo", " ".join(elsewhere))


async def test_status_says_whether_chatter_arrives(world):
    await world.start()
    await world.ask(BEN, "see this", quoted=world.message(ADA, "quoted, never delivered"))
    assert "I have none" in await world.reply_to(ADA, "/tag status")
    await world.say(BEN, "chatter")
    assert "they reach me, the latest at" in await world.reply_to(ADA, "/tag status")
    world.service.link.warn("feishu_only_mentions", "for want of a scope")
    assert "does not give them to me" in await world.reply_to(ADA, "/tag status")
