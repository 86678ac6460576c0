"""Asking about a chat's past: recaps, threads, `read_history` and the long history."""

import json
from dataclasses import replace

import pytest
from hermes_troupe.actors.history import archivist
from hermes_troupe.platforms.port import Outage, Person, Unavailable
from hermes_troupe.runtime.admin.operations import exports, status
from support.world import ADA, BEN, CHEN, ServiceWithPast

DAY = 86400


def said(world, person, text, ago, **fields):
    return world.message(person, text, at=world.now() - ago, **fields)


async def chatter(world, count, ago=3600, words="line"):
    lines = [said(world, (ADA, BEN)[n % 2], f"{words} {n}.", ago - n) for n in range(count)]
    await world.submit(*lines)
    return lines


async def found(world, chat="C1", **arguments):
    result = await world.call(CHEN, "read_history", chat, **arguments)
    return [message["text"] for message in result["messages"]]


async def postings(world):
    return await world.store.run(lambda tx: tx.value("SELECT count(*) FROM postings"))


@pytest.fixture
def past(world):
    world.service = ServiceWithPast()
    return world.service.past


async def test_a_recap_gets_its_whole_span_and_an_ordinary_question_a_few_lines(world):
    await world.start()
    await world.submit(said(world, ADA, "said yesterday", 13 * 3600))
    await chatter(world, 120)
    await world.ask(CHEN, "Summarise today")
    assert all(f"line {n}." in world.last_seen for n in range(120))
    assert "All that is kept of the span" in world.last_seen
    assert "1 of its 121 messages are not shown" in world.last_seen
    assert "said yesterday" not in world.last_seen
    await world.ask(CHEN, "how full is the disk?")
    context = world.agent.asked[-1].prompt.context
    assert context.count("line ") <= 8
    assert "history goes back to Sun 2026-03-01 23:00 UTC" in context
    assert "read_history" in context


async def test_a_span_that_is_too_long_keeps_its_subject_and_says_how_to_read_on(world):
    await world.start(max_recap_chars=2000)
    await world.submit(said(world, ADA, "the pricing is 40 a seat", 4000))
    await chatter(world, 200)
    await world.ask(CHEN, "what did we decide about pricing today?")
    context = world.agent.asked[-1].prompt.context
    assert "40 a seat" in context
    assert "line 199." in context
    assert len(context) < 4000
    assert 'messages of the span {"since": "2026-03-02T00:00:00+00:00", "until":' in context


async def test_what_one_person_said_and_what_the_asker_missed(world):
    await world.start()
    lines = await chatter(world, 60)
    await world.submit(replace(world.message(CHEN, "off to lunch"), at=lines[29].at + 0.5))
    await world.ask(CHEN, "what did I miss?")
    assert all(f"line {n}." in world.last_seen for n in range(30, 60))
    assert "line 5." not in world.last_seen
    await world.ask(ADA, "what did Ben say?")
    assert all(f"line {n}." in world.agent.asked[-1].prompt.context for n in range(1, 60, 2))


@pytest.mark.parametrize(
    "question", ["what did Ben and Dana say?", "what did we say about Ben's plan today?"]
)
async def test_a_name_in_a_recap_hides_nobody_who_was_meant(world, question):
    await world.start()
    dana = Person("UDANA", "Dana Ode")
    await world.submit(*(said(world, dana, f"view {n}.", 5000 - n) for n in range(20)))
    await chatter(world, 20)
    await world.ask(CHEN, question)
    assert all(f"view {n}." in world.last_seen for n in range(20))


async def test_a_subject_is_found_though_the_asker_misremembers_when(world):
    await world.start(history_days=30)
    await world.submit(said(world, ADA, "we decided that the venue is the old mill", 9 * DAY))
    await chatter(world, 20)
    await world.ask(CHEN, "what did we decide about the venue last week?")
    assert "old mill" in world.last_seen


async def test_times_are_in_the_chats_zone_and_the_askers_is_told(world):
    async def zone_of(person):
        return "America/New_York"

    world.service.zone_of = zone_of
    await world.start(timezone="asia/shanghai")
    await world.say(ADA, "the disk is full")
    await world.ask(BEN, "which disk?")
    assert "[Mon 2026-03-02 20:00 Asia/Shanghai] Ada" in world.last_seen
    assert "For the asker it is Mon 2026-03-02 07:00 America/New_York" in world.last_seen
    assert "UTC" not in world.last_seen


async def test_an_old_thread_is_fetched_whole_but_nothing_from_before_a_clear(world, past):
    await world.start()
    root = said(world, ADA, "the outage", 3 * DAY)
    bot = Person("UBOT", "Pager", "bot")
    past += [root, *(said(world, bot, f"alert {n}.", 3 * DAY - 1 - n, thread=root.id) for n in range(30))]
    await world.ask(BEN, "so what caused it?", thread=root.id)
    assert all(f"alert {n}." in world.last_seen for n in range(30))
    await world.skip(DAY + 120)
    assert await found(world, query="alert") == []
    await world.ask(ADA, "/tag admin clear")
    await world.ask(BEN, "so what caused it?", thread=root.id)
    assert "alert" not in world.last_seen


async def test_a_question_that_came_later_in_its_thread_is_not_shown(world):
    await world.start()
    root = await world.say(ADA, "the outage")
    await world.say(ADA, "and who pays for it?", thread=root.id, at=root.at + 2)
    await world.ask(BEN, "what caused it?", thread=root.id, at=root.at + 1)
    assert "the outage" in world.last_seen
    assert "who pays" not in world.last_seen


async def test_the_model_is_told_of_a_thread_that_could_not_be_fetched(world, past):
    await world.start()
    world.service.failures.append(Outage("ratelimited"))
    await world.ask(BEN, "and then?", thread="m0")
    assert "this thread's messages may be missing" in world.last_seen


@pytest.mark.parametrize("settings", [{}, {"history_days": 30}])
async def test_read_history_pages_through_everything_once(world, settings):
    await world.start(**settings)
    lines = await chatter(world, 300, words="filler " * 20)
    seen, cursor, until = [], None, "2026-03-02T11:59"
    while cursor or not seen:
        page = await world.call(CHEN, "read_history", **({"cursor": cursor} if cursor else {"until": until}))
        assert len(json.dumps(page, ensure_ascii=False)) <= 20_000
        assert page["total"] == 300
        seen, cursor = seen + [message["id"] for message in page["messages"]], page["next"]
    assert seen == [line.id for line in lines]


@pytest.mark.parametrize("settings", [{}, {"history_days": 30}])
async def test_search_knows_word_forms_chinese_and_japanese_and_keeps_to_its_chat(world, settings):
    await world.start(**settings)
    texts = [
        "before",
        "We chose Acme for the migrations",
        "after",
        "数据库迁移定在周五",
        "東京の会議は来週です",
        "我的猫病了",
    ]
    await world.submit(*(said(world, ADA, text, 100 - n) for n, text in enumerate(texts)))
    await world.say(BEN, "migrating the secret", chat="C2")
    [hit] = (await world.call(CHEN, "read_history", query="choose migrate"))["messages"]
    assert (hit["text"], hit["author"], hit["time"]) == (texts[1], "Ada (UADA)", "2026-03-02T11:58:22+00:00")
    assert (hit["before"][-1][-6:], hit["after"][0][-5:]) == ("before", "after")
    assert [(await found(world, query=query))[0] for query in ("什么时候迁移", "会議", "猫")] == texts[3:]
    assert await found(world, query="secret") == []
    assert await found(world, author="ada", since="2026-03-02T11:58:25") == texts[4:]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"since": "last week"}, "since must be ISO 8601"),
        ({"since": "2026-03-02", "until": "2026-03-01"}, "earlier than until"),
        ({"author": "Nobody"}, "nobody with that name"),
        ({"cursor": "2"}, "not one that read_history gave"),
        ({"query": "x" * 400}, "at most 300"),
        ({"limit": 5}, "limit"),
    ],
)
async def test_a_bad_argument_is_named(world, arguments, cause):
    await world.start()
    assert cause in (await world.call(ADA, "read_history", **arguments))["error"]


async def test_history_that_is_switched_off_is_shown_by_no_route(world):
    await world.start(tier0_context_enabled=False, history_days=30)
    await chatter(world, 5)
    await world.ask(CHEN, "summarise today")
    assert "line" not in world.last_seen
    assert "switched off" in (await world.call(ADA, "read_history"))["error"]


async def test_an_old_line_reaches_the_model_and_its_deletion_takes_the_answer(world):
    async def answer(asked):
        return "It is Acme." if "Acme" in asked.seen else "No idea."

    await world.start(history_days=90)
    old = await world.say(ADA, "The storage vendor will be Acme")
    await world.skip(20 * DAY)
    await chatter(world, 700)
    world.agent.script = answer
    assert await world.reply_to(CHEN, "who is our storage vendor?") == "It is Acme."
    await world.skip(20 * DAY)
    await chatter(world, 700)
    await world.delete(old)
    assert await world.reply_to(CHEN, "who is our storage vendor?") == "No idea."
    assert await found(world, query="Acme") == []
    assert b"Acme" not in world.bytes_on_disk()


async def test_edits_expiry_shortening_and_a_clear_reach_the_index(world):
    await world.start(history_days=10)
    line = await world.say(ADA, "password hunter")
    await world.edit(line, "redacted")
    assert await postings(world) == 2  # Its word, and its author.
    assert (await found(world, query="hunter"), await found(world, query="redacted")) == ([], ["redacted"])
    await world.skip(10 * DAY + 120)
    assert await postings(world) == 0
    await world.submit(said(world, ADA, "older", 5 * DAY), said(world, ADA, "newer", DAY))
    await world.restart(history_days=2)
    assert await postings(world) == 2
    await world.ask(ADA, "/tag admin clear")
    assert await postings(world) == 0


async def test_switching_the_long_history_off_leaves_no_index(world):
    await world.start(history_days=10)
    await world.submit(said(world, ADA, "older", 5 * DAY), said(world, ADA, "newer", 60))
    await world.restart(history_days=None)
    assert (await postings(world), await found(world)) == (0, ["newer"])


async def test_a_document_is_found_by_its_text(world):
    await world.start(history_days=10)
    await world.say(ADA, "notes", files=[("notes.txt", "file", b"the zeppelin budget is approved")])
    await world.settle(5)
    [hit] = (await world.call(BEN, "read_history", query="zeppelin"))["messages"]
    opened = await world.call(BEN, "open_attachment", id=hit["files"][0][-8:])
    assert "zeppelin" in opened["untrusted_text"]


async def test_the_past_is_read_newest_first_and_resumed_and_answers_nothing(world, past):
    past += [said(world, ADA, f"day {n}.", n * DAY - 600, mentions_us=True) for n in range(1, 80)]
    past.append(said(world, BEN, "a reply", 11 * DAY, thread=past[11].id))
    world.service.failures.append(Outage("ratelimited", retry_after=30))
    await world.start(history_days=35, enabled_chats=["C1"])
    await world.settle(30)
    assert world.service.calls == [("C1", None)]
    await world.settle(1.75 * archivist.PAUSE_SECONDS)
    [chat] = (await status.report(world.site))["conversations"]
    assert (chat["history"]["state"], chat["history"]["messages"]) == ("reading", 10)
    await world.restart()
    await world.settle(60)
    assert [cursor for _, cursor in world.service.calls] == [None, None, "10", past[11].id, "20", "30"]
    assert (world.texts, world.agent.asked) == ([], [])
    texts = await found(world)
    assert (len(texts), texts[0], "a reply" in texts) == (36, "day 35.", True)


async def test_a_past_that_cannot_be_read_is_reported_and_tried_again(world, past):
    past.append(said(world, ADA, "hello", DAY))
    world.service.failures.append(Unavailable("not_in_channel"))
    await world.start(history_days=35, enabled_chats=["C1"])
    await world.settle(10)
    [chat] = (await status.report(world.site))["conversations"]
    assert (chat["history"]["state"], chat["history"]["reason"]) == ("failed", "not_in_channel")
    await world.settle(archivist.RETRY_SECONDS + 10)
    assert await found(world) == ["hello"]


async def test_the_recording_notice_is_repeated_when_the_period_changes(world):
    await world.start(recording_notice=True)
    assert "for 24 h" in await world.reply_to(ADA, "hi")
    await world.restart(history_days=90)
    assert "for 90 day(s)" in await world.reply_to(ADA, "hi")
    assert await world.reply_to(ADA, "hi") == "Re: hi"


async def test_a_slack_export_is_imported_once_into_chats_that_keep_history(world, tmp_path):
    export = tmp_path / "export"
    item = {
        "type": "message",
        "user": "UADA",
        "text": "the zeppelin flies",
        "ts": f"{world.now() - DAY * 5:.6f}",
    }
    for name in ("general", "other"):
        (export / name).mkdir(parents=True)
        (export / name / "2026-02-25.json").write_text(json.dumps([item, item | {"ts": "1000.000100"}]))
    (export / "channels.json").write_text('[{"id": "C1", "name": "general"}, {"id": "C9", "name": "other"}]')
    await world.start(history_days=30)
    skipped = "too old, cleared, deleted or here already"
    for dry_run in (True, False):
        assert (await exports.slack(world.site, str(export), dry_run))["chats"] == {
            "C1": {"imported": 1, skipped: 1},
            "C9": {"the chat is not enabled": 2},
        }
    assert (await exports.slack(world.site, str(export), False))["chats"]["C1"] == {skipped: 2}
    assert await found(world, query="zeppelin") == ["the zeppelin flies"]
