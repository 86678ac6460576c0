"""Every `/tag` command answers, in the chat's language, about that chat alone."""

import re
from dataclasses import replace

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
    assert (
        await world.reply_to(ADA, "/tag admin count")
        == "Kept here: 3 message(s), 1 remembered item(s) and 0 scheduled job(s) "
        "(`tier0=3 tier1=1 standing_jobs=0`)"
    )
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


async def test_a_command_works_just_as_a_notice_spells_it(world):
    async def shell(asked):
        return str(asked.approved_result or await asked.call("terminal", command="id"))

    world.agent.script = shell
    await world.start(mandate={"ask_first": ["terminal"]})
    await world.ask(BEN, "go")
    await world.say(ADA, re.search(r"`(/tag approve \w+)`", world.texts[0])[1])
    assert (len(world.agent.effects), BEN.id in world.texts[0]) == (1, False)
    for chatter in ("/admin clear", "/tagline", "see /tag help"):
        before = len(world.texts)
        await world.say(ADA, chatter)
        assert len(world.texts) == before
    world.service.capabilities = replace(world.service.capabilities, needs_mention=True, command_prefix="!")
    assert "@me `!tag approve" in await world.reply_to(BEN, "again")


@pytest.mark.parametrize("language", ["en", "zh"])
async def test_reports_use_words_and_not_codes(world, language):
    await world.start(language=language, mandate={"tools": ["terminal"]})
    await world.say(BEN, "", files=[("a.png", "image", b"PIXELS")])
    await world.ask(ADA, "what is in the image above?")
    said = await world.reply_to(ADA, "/tag why") + await world.reply_to(ADA, "/tag status")
    assert not re.search("deictic|seal|Scope", said)


async def test_a_clear_closes_every_open_card(world):
    await world.start(mandate={"ask_first": ["terminal"]})
    await world.call(BEN, "task_create", title="stretch", due="5m")
    await world.settle(301)
    await world.call(BEN, "terminal", command="id")
    await world.call(ADA, "clarify", question="Which?", choices=["a", "b"])
    cards = {f"post-{post.id}" for post in world.service.posted if post.card}
    await world.ask(ADA, "/tag admin clear")
    assert (len(cards), {post.replaces for post in world.service.posted if not post.card} >= cards) == (
        3,
        True,
    )
