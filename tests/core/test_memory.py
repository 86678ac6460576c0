"""What a conversation remembers, and that it really forgets."""

import random
import re

import pytest
import trio
from hermes_troupe.actors.store import jobs, ledger, media, memories, messages
from hermes_troupe.platforms.port import Deleted, Fork
from support.world import ADA, BEN, CHEN

PICTURE = ("chart.png", "image", b"\x89PNG secret pixels")


async def parrot(asked):
    """Repeats every canary that it can see, as the worst model would."""
    return " ".join(["I see", *sorted(set(re.findall(r"canary\w+", asked.seen)))])


async def remembered(world, chat="C1"):
    return [(memory.text, memory.answer) for memory in await world.read(memories.every, chat=chat)]


async def test_each_question_is_paired_with_its_own_answer_and_chatter_is_not_remembered(world):
    async def script(asked):
        await trio.sleep({"slow": 20, "quick": 1}[asked.words])
        return asked.words.upper()

    world.agent.script = script
    await world.start()
    await world.say(CHEN, "chatter")
    await world.ask(ADA, "slow", thread="t1")
    await world.ask(BEN, "quick", thread="t2")
    await world.settle(30)
    found = [(memory.author, memory.text, memory.answer) for memory in await world.read(memories.every)]
    assert found == [(BEN.id, "quick", "QUICK"), (ADA.id, "slow", "SLOW")]


@pytest.mark.parametrize(
    ("fact", "question"),
    [
        ("the staging database lives on host kestrel", "where is the staging database?"),
        ("预算审批由财务部的李工负责", "谁负责预算审批？"),
        ("経費精算の締め切りは毎月五日です", "経費精算はいつまで？"),
    ],
)
async def test_recall_finds_the_relevant_memory_after_the_messages_expire(world, fact, question):
    await world.start()
    await world.ask(ADA, fact)
    for number in range(12):
        await world.ask(BEN, f"unrelated topic{number}")
    await world.settle(86400 + 60)
    await world.ask(CHEN, question, thread="fresh")
    assert f"Ada asked: {fact}" in world.last_seen
    assert "topic" not in world.last_seen


async def test_evidence_and_memory_stay_within_their_budget(world):
    await world.start(max_context_chars=600)
    await world.ask(ADA, "release notes " + "memory " * 200)
    for number in range(5):
        await world.say(BEN, f"release notes part {number} " + "word " * 300)
    await world.ask(BEN, "summarise the release notes", thread=None)
    items = [line for line in world.agent.asked[-1].prompt.context.splitlines() if line.startswith("- ")]
    assert 300 < len("".join(items)) <= 600


async def test_notes_and_search_stay_in_their_own_chat(world):
    async def script(asked):
        if asked.words == "save":
            await asked.call("memory", action="add", target="user", content="the code is canary1")
        return str(await asked.call("session_search", query="code door", session_id="any"))

    world.agent.script = script
    await world.start()
    await world.say(BEN, "the door code is canary2")
    await world.ask(ADA, "save")
    assert "canary" not in await world.reply_to(ADA, "search", chat="C2") + world.last_seen
    found = await world.reply_to(CHEN, "search", thread="t")
    assert {"canary1", "canary2"} <= set(re.findall(r"canary\d", found))


async def test_the_memory_tool_replaces_and_removes_atomically(world):
    results = []

    async def script(asked):
        await asked.call("memory", action="add", content="likes tea")
        await asked.call("memory", action="replace", old_text="tea", content="likes coffee")
        batch = [{"action": "add", "content": "half done"}, {"action": "remove", "old_text": "absent"}]
        results.append(await asked.call("memory", operations=batch))
        return "ok"

    world.agent.script = script
    await world.start()
    await world.ask(ADA, "go")
    assert await remembered(world) == [("likes coffee", ""), ("go", "ok")]
    assert "matches 0" in results[0]["error"]


async def test_past_the_limit_the_oldest_are_merged_and_keep_their_sources(world):
    world.agent.summary = lambda text: "merged: " + " ".join(re.findall(r"asked: (\w+)", text))
    await world.start(tier1_max_count=3, tier0_context_enabled=False)
    first = await world.ask(ADA, "alpha", thread="a")
    for word in ("beta", "gamma", "delta"):
        await world.ask(ADA, word, thread=word)
    assert [text for text, _ in await remembered(world)] == ["merged: alpha beta", "gamma", "delta"]
    await world.delete(first)
    assert [text for text, _ in await remembered(world)] == ["gamma", "delta"]


async def test_merging_keeps_nothing_past_its_age_limit(world):
    world.agent.summary = lambda text: " ".join(re.findall(r"word\d", text))
    await world.start(tier1_max_count=2, tier1_ttl_seconds=1000, tier0_context_enabled=False)
    for number in range(5):
        await world.ask(ADA, f"word{number}", thread=str(number))
        await world.settle(190)
    assert "word0" in str(await remembered(world))
    await world.settle(60)
    assert "word0" not in str(await remembered(world))
    assert "word4" in str(await remembered(world))


async def test_half_an_emoji_in_a_summary_does_not_stop_the_merging(world):
    world.agent.summary = lambda text: "merged \ud83d"
    await world.start(tier1_max_count=3)
    for word in ("alpha", "beta", "gamma", "delta"):
        await world.ask(ADA, word, thread=word)
    assert [text for text, _ in await remembered(world)] == ["merged \ufffd", "gamma", "delta"]


async def test_without_a_model_nothing_is_lost_silently(world):
    await world.start(tier1_max_count=2)
    for number in range(6):
        await world.ask(ADA, str(number))
    assert len(await remembered(world)) == 6
    assert "no model could merge" in world.tree.links["slack"].warnings["memory:C1"]
    for text in ("one too many", "and another"):
        await world.settle(700)
        await world.ask(ADA, text)
    assert [text for text, _ in await remembered(world)][:2] == ["1", "2"]
    assert await world.read(ledger.entries, 1, ledger.Filter(action="memory_dropped"))


async def test_a_silent_chat_forgets_on_time(world):
    await world.start(tier0_ttl_seconds=100, tier1_ttl_seconds=200)
    await world.say(BEN, "look", files=[PICTURE])
    await world.ask(ADA, "hello")
    count = lambda table: world.store.run(lambda tx: tx.value(f"SELECT count(*) FROM {table}"))  # noqa: E731
    assert [await count(table) for table in ("messages", "media", "memories")] == [3, 1, 1]
    await world.settle(105)
    assert [await count(table) for table in ("messages", "media", "memories")] == [0, 0, 1]
    assert not list(world.store.folders.media.iterdir())
    await world.settle(100)
    assert await count("memories") == 0


async def test_an_expired_memory_leaves_the_agents_transcript_too_but_not_under_a_running_turn(world):
    async def script(asked):
        await trio.sleep(100 if asked.words == "slow" else 0)
        return "ok"

    world.agent.script = script
    await world.start(tier0_ttl_seconds=100, tier1_ttl_seconds=200)
    await world.ask(ADA, "canary9")
    await world.settle(150)
    await world.ask(ADA, "slow")
    await world.settle(70)
    assert "canary9" in str(world.agent.transcripts)
    await world.settle(40)
    assert (world.texts, world.agent.transcripts) == (["ok", "ok"], {})
    await world.ask(ADA, "what did I say?")
    assert "canary9" not in world.last_seen


async def test_a_lane_is_reminded_of_what_the_agent_may_have_compacted_or_reset(world):
    await world.start()
    await world.ask(ADA, "the staging database lives on kestrel")
    await world.ask(BEN, "where is the staging database?")
    assert "kestrel" not in world.agent.asked[-1].prompt.context
    await world.settle(2 * 3600)
    await world.ask(BEN, "where is the staging database?")
    assert "kestrel" in world.agent.asked[-1].prompt.context


async def test_tier0_keeps_only_the_latest_messages(world):
    await world.start(tier0_max_count=10)
    await world.submit(*(world.message(BEN, str(number)) for number in range(30)))
    await world.settle(61)
    assert [line.text for line in await world.read(messages.recent, 100)] == [str(n) for n in range(20, 30)]


async def test_a_deleted_message_takes_its_media_and_all_that_repeats_it(world):
    world.agent.script = parrot
    await world.start()
    await world.ask(ADA, "remember that we ship on Friday")
    secret = await world.say(BEN, "code canary3", files=[PICTURE])
    await world.ask(ADA, "what is the code in the picture above?")
    assert await world.reply_to(CHEN, "say that again") == "I see canary3"
    await world.ask(CHEN, "the code, please", thread="elsewhere")
    await world.delete(secret)
    for thread in (None, "elsewhere"):
        await world.ask(ADA, "what is the code in the picture, and when do we ship?", thread=thread)
        assert "canary3" not in world.last_seen
        assert "Friday" in world.last_seen
        assert not world.agent.asked[-1].files
    assert "canary3" not in str(world.agent.transcripts)
    assert not list(world.store.folders.media.iterdir())
    await world.submit(secret)
    assert await world.read(messages.get, secret.id) is None


async def test_what_was_read_from_a_deleted_file_goes_also_where_it_was_repeated(world):
    async def script(asked):
        return "canary6" if asked.files else await parrot(asked)

    world.agent.script = script
    await world.start()
    secret = await world.say(BEN, "", files=[PICTURE])
    assert await world.reply_to(ADA, "what is in the picture above?") == "canary6"
    await world.settle(3 * 3600)
    for number in range(20):
        await world.say(ADA, f"topic{number}")
    assert await world.reply_to(CHEN, "when is lunch?") == "I see canary6"
    assert not world.agent.asked[-1].files
    await world.delete(secret)
    await world.ask(CHEN, "when is lunch?")
    assert "canary6" not in world.last_seen


async def test_a_question_deleted_after_it_expired_still_takes_what_repeats_it(world):
    world.agent.script = parrot
    await world.start()
    secret = await world.ask(BEN, "the code is canary7")
    assert await world.reply_to(CHEN, "say that again") == "I see canary7"
    await world.settle(2 * 86400)
    await world.delete(secret)
    assert await remembered(world) == []


async def test_a_deletion_that_overtakes_its_message_still_wins(world):
    await world.start()
    question = world.message(BEN, "never mind", mentions_us=True, files=[PICTURE])
    await world.submit(Deleted("C1", question.id))
    await world.submit(question)
    assert (world.texts, await world.read(media.every)) == ([], [])


async def test_a_withdrawn_question_is_dropped_and_an_edited_one_is_asked_as_edited(world):
    async def script(asked):
        await trio.sleep(10)
        return f"Re: {asked.words}"

    world.agent.script = script
    await world.start()
    _, withdrawn, edited = [await world.ask(BEN, text) for text in ("one", "two", "tree")]
    await world.delete(withdrawn)
    await world.edit(edited, "three")
    await world.settle(60)
    assert world.texts == ["Re: one", "Re: three"]


async def test_a_question_edited_while_its_file_downloads_is_asked_once_as_edited(world):
    async def slowly(attachment, write, download=world.service.download):
        await trio.sleep(10)
        await download(attachment, write)

    world.service.download = slowly
    await world.start()
    question = await world.ask(ADA, "read canary7", files=[("plan.txt", "file", b"ship it")])
    await world.edit(question, "read this")
    await world.settle(60)
    assert (world.texts, len(world.agent.asked)) == (["Re: read this"], 1)
    assert "canary7" not in world.last_seen


async def test_a_running_turn_starts_again_without_a_message_deleted_under_it(world):
    async def script(asked):
        await trio.sleep(10)
        return await parrot(asked)

    world.agent.script = script
    await world.start()
    secret = await world.say(BEN, "the code is canary3")
    await world.ask(ADA, "what is the code?")
    assert "canary3" in world.last_seen
    await world.delete(secret)
    await world.settle(60)
    assert world.texts == ["I see"]


@pytest.mark.parametrize("summary", ["in short", None], ids=["merged", "dropped"])
async def test_a_deletion_reaches_a_turn_that_recalled_a_memory_which_has_since_gone(world, summary):
    async def script(asked):
        if asked.words != "what is the code?":
            return "noted"
        await trio.sleep(6000)
        return await parrot(asked)

    world.agent.script, world.agent.summary = script, lambda text: summary
    await world.start(tier1_max_count=2, tier0_context_enabled=False, turn_timeout_seconds=7000)
    secret = await world.ask(ADA, "the code is canaryone", thread="a")
    await world.ask(BEN, "what is the code?", thread="b")
    assert "canaryone" in world.last_seen
    for number in range(7):
        await world.ask(CHEN, f"lunch {number}", thread="c")
    await world.settle(700)
    await world.ask(CHEN, "lunch again", thread="c")
    assert "canaryone" not in str(await remembered(world))
    await world.settle(4000)  # Housekeeping drops what those memories were made from.
    await world.delete(secret)
    await world.settle(6100)
    assert world.texts[-1] == "I see"


async def test_an_edit_replaces_the_text_and_what_it_removed_is_forgotten(world):
    world.agent.script = parrot
    await world.start()
    message = await world.say(BEN, "the password is canary5")
    assert await world.reply_to(ADA, "what is the password?") == "I see canary5"
    await world.edit(message, "the password is in the vault")
    assert await world.reply_to(ADA, "so what is the password?") == "I see"
    assert "in the vault" in world.last_seen


@pytest.mark.parametrize(
    "edited", ["do not pay teh 10 before the 20", "pay teh 20 before the 10", "pay the 10 before the 20"]
)
async def test_an_answered_question_is_remembered_as_edited(world, edited):
    async def agree(asked):
        return "Agreed."

    world.agent.script = agree
    await world.start(tier0_context_enabled=False)
    question = await world.ask(BEN, "pay teh 10 before the 20")
    await world.edit(question, edited)
    assert await remembered(world) == [(f"{edited} (edited since the answer)", "Agreed.")]
    await world.ask(BEN, "what did I say about pay?")
    assert re.findall(r"(?:do not )?pay t.*?\d+ before the \d+", world.last_seen) == [edited]
    await world.delete(question)
    assert await remembered(world) == [("what did I say about pay?", "Agreed.")]


async def test_an_edit_that_changes_no_text_changes_nothing(world):
    await world.start()
    question = await world.ask(BEN, "see https://example.com")
    before = await world.read(memories.every)
    await world.edit(question, question.text)
    assert await world.read(memories.every) == before


async def test_forgetting_a_summary_takes_its_questions_along(world):
    world.agent.summary = lambda text: "in short"
    await world.start(tier1_max_count=2)
    for word in ("canaryone", "canarytwo"):
        await world.ask(BEN, f"note {word}", thread=word)
    await world.ask(BEN, "lunch?", thread="lunch")
    [summary] = [memory for memory in await world.read(memories.every) if memory.kind == "summary"]
    await world.ask(CHEN, f"/tag memory forget {summary.id}")
    await world.ask(BEN, "which note did I make?")
    assert "canary" not in world.last_seen
    assert [line.text for line in await world.read(messages.recent, 99) if "canary" in line.text] == []


async def test_an_admin_can_clear_a_chat_that_is_only_observed(world):
    await world.start(mode="observe")
    await world.say(BEN, "canaryone")
    await world.ask(BEN, "/tag admin clear")
    assert await world.read(messages.count) == 1
    await world.ask(ADA, "/tag admin clear")
    assert (await world.read(messages.count), world.texts) == (0, [])


async def test_a_member_sees_and_forgets_one_memory(world):
    await world.start()
    await world.ask(BEN, "note canaryone")
    await world.ask(BEN, "note canarytwo")
    listing = await world.reply_to(CHEN, "/tag memory")
    memory_id = re.search(r"`(\w{8})`.*canaryone", listing)[1]
    assert "no memory" in await world.reply_to(CHEN, f"/tag memory forget {memory_id}", chat="C2")
    assert "Forgotten" in await world.reply_to(CHEN, f"/tag memory forget {memory_id}")
    await world.ask(BEN, "which note did I make?")
    assert "canaryone" not in world.last_seen
    assert "canarytwo" in world.last_seen


async def test_a_memory_too_old_for_the_list_is_found_by_its_words(world):
    await world.start()
    await world.ask(BEN, "my salary is canaryone")
    for number in range(30):
        await world.ask(BEN, f"topic{number}")
    assert "canaryone" not in await world.reply_to(BEN, "/tag memory")
    found = await world.reply_to(BEN, "/tag memory Salary")
    assert "canaryone" in found
    assert "topic" not in found


async def test_clear_destroys_the_key_stops_turns_cancels_jobs_and_spares_other_chats(world):
    async def script(asked):
        await trio.sleep(100 if asked.words == "slow" else 0)
        await asked.call("memory", action="add", content="canary4")
        return "canary4"

    world.agent.script = script
    await world.start()
    await world.ask(BEN, "keep this", chat="C2")
    old = await world.say(BEN, "canary4", files=[PICTURE])
    for command in ("/tag standing add daily-09:00 UTC report", "/tag standing confirm", "slow"):
        await world.ask(ADA, command)
    keys = set(world.store.folders.keys.iterdir())
    assert "Permission denied" in await world.reply_to(BEN, "/tag admin clear")
    reply = await world.reply_to(ADA, "/tag admin clear")
    assert "could not erase" in reply
    await world.submit(old)
    await world.settle(200)
    assert world.texts[-1] == reply
    assert len(keys - set(world.store.folders.keys.iterdir())) == 1
    assert [await world.read(messages.count), await remembered(world), await world.read(jobs.every)] == [
        0,
        [],
        {},
    ]
    assert not list(world.store.folders.media.iterdir())
    assert len(world.agent.transcripts) == 1
    assert len(await remembered(world, "C2")) == 2
    assert {"cleared", "job_active"} <= {entry["event"] for entry in await world.read(ledger.entries, 50)}


async def test_a_question_right_behind_a_clear_is_not_lost(world):
    await world.start()
    clear = world.message(ADA, "/tag admin clear", mentions_us=True)
    await world.submit(clear, world.message(BEN, "next", mentions_us=True, at=clear.at + 0.001))
    assert "Re: next" in world.texts


async def test_disable_lasts_across_restarts_until_enable_which_also_opens_a_new_chat(world):
    await world.start(recording_notice=True)
    assert "Disabled" in await world.reply_to(ADA, "/tag admin disable")
    await world.restart()
    assert await world.reply_to(ADA, "hello") + await world.reply_to(BEN, "/tag admin enable") == ""
    assert (await world.read(messages.count), world.agent.passed_on) == (0, [])
    for chat in ("C1", "C9"):
        assert "I keep this chat's messages" in await world.reply_to(ADA, "/tag admin enable", chat=chat)
        assert await world.reply_to(BEN, "hello", chat=chat) == "Re: hello"


async def test_a_fork_copies_once_and_then_the_two_are_apart(world):
    await world.start()
    await world.ask(ADA, "before")
    await world.submit(Fork("C2", "f1", ADA, "C1"))
    await world.ask(ADA, "after")
    assert await remembered(world, "C2") == [("before", "Re: before")]


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(n, marks=pytest.mark.slow) for n in range(4, 25))]
)
async def test_nothing_crosses_chats_or_outlives_a_clear_or_a_deletion(world, seed):
    chance, chats = random.Random(seed), ["C1", "C2", "D1"]
    live = {chat: {} for chat in chats}

    async def script(asked):
        chat = asked.turn.facts.chat
        found = await asked.call("session_search", query="secret")
        canaries = set(re.findall(r"canary\w+", f"{asked.seen} {found}"))
        assert canaries <= live[chat].keys()
        if canaries and chance.random() < 0.3:
            await asked.call("memory", action="add", content=f"secret {chance.choice(sorted(canaries))}")
        return " ".join(["secret", *sorted(canaries)])

    world.agent.script = script
    world.agent.summary = lambda text: " ".join(re.findall(r"canary\w+", text)) or "nothing"
    await world.start(dms="everyone", tier1_max_count=6)
    for step in range(60):
        chat, roll = chance.choice(chats), chance.random()
        where = {"chat": chat, "direct": chat == "D1", "thread": chance.choice([None, None, "t1", "t2"])}
        if roll < 0.05:
            await world.restart()
        elif roll < 0.12:
            await world.ask(ADA, "/tag admin clear", **where)
            live[chat].clear()
        elif roll < 0.25 and live[chat]:
            await world.delete(live[chat].pop(chance.choice(sorted(live[chat]))))
        else:
            canary = f"canary{seed}x{step}"
            message = world.message(
                chance.choice([ADA, BEN, CHEN]), f"secret {canary}", mentions_us=roll > 0.5, **where
            )
            live[chat][canary] = message
            await world.submit(message)
    assert sum("canary" in text for text in world.texts) > 10
    assert b"canary" not in world.bytes_on_disk()


async def test_a_clear_gives_the_true_periods_of_what_stays(world):
    await world.start(audit_days=400)
    reply = await world.reply_to(ADA, "/tag admin clear")
    assert "who asked when (400 days), and each person's usage (13 months)" in reply
