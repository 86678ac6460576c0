"""The console in Chromium, on a real gateway. DingTalk cannot confirm a send, so a lost reply is held."""

import json
import signal

import pytest
import trio
from hermes_troupe.actors.store import chats, inbox
from hermes_troupe.actors.store.database import Store
from hermes_troupe.actors.store.folders import Folders
from hermes_troupe.platforms.port import Message, Person
from hermes_troupe.platforms.simulators.base import Upload
from hermes_troupe.platforms.simulators.dingtalk import DingTalkSimulator
from hermes_troupe.runtime.cli.demo.pictures import bar_chart
from playwright.sync_api import expect
from support.serving import serving
from support.stage import Stage, tool_call

pytestmark = pytest.mark.browser
MARKUP = "<img src=x onerror=\"document.title='owned'\"><b>bold</b> &amp; <script>alert(1)</script>"


def script(request):
    if "<troupe-approved-call>" in request.text:
        return "The approved call ran."
    if request.tool_results:
        return "Waiting."
    question = request.user_text.rpartition("</troupe-context>")[2]
    return (
        tool_call(request, "terminal", command=f"true # {MARKUP}")
        if "shell" in question
        else f"Seen {MARKUP}"
    )


@pytest.fixture(scope="module")
def stage():
    mandate = {"ask_first": ["terminal"], "limits": {"turns_per_day": 50}}
    with Stage(DingTalkSimulator(), script, block={"mandate": mandate, "recording_notice": False}) as stage:
        yield stage


@pytest.fixture(scope="module")
def link(stage):
    with serving("console", env=stage.gateway.env) as link:
        yield link


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def row(page, words):
    return card(page, "Waiting").get_by_role("listitem").filter(has_text=words)


def ledger(stage, action):
    return json.loads(stage.gateway.troupe("audit", "--json", "--action", action).stdout)


def is_plain_text(page):
    return (
        not page.locator("main :is(img:not(.thumbnail), b, script)").count() and "owned" not in page.title()
    )


def test_without_its_token_it_shows_nothing_but_the_way_in(page, link):
    page.goto(link.partition("#")[0])
    expect(page.get_by_role("alert")).to_contain_text("Open the link")
    expect(page.locator("main")).to_be_empty()
    page.goto(link)
    expect(card(page, "Supervision tree")).to_be_visible()
    assert "token" not in page.url


def test_a_conversation_appears_live_with_its_markup_as_text(page, look, stage, link):
    page.goto(link)
    expect(card(page, "Supervision tree")).to_contain_text("dingtalkup")
    chart = Upload("chart.png", "image/png", bar_chart([1, 2], "ff0000"))
    stage.sim.say(stage.chat, stage.ben, f"budget {MARKUP} {'w' * 300}", mention=True, files=[chart])
    stage.post("Seen")
    stage.sim.say(stage.chat, stage.chen, "what did Ben say about the budget?", mention=True)
    expect(card(page, "Conversations")).to_contain_text("2 turns")
    look("overview")
    card(page, "Conversations").get_by_role("link", name=stage.chat).click()
    expect(card(page, "Memory")).to_contain_text("2 memories")
    expect(card(page, "Memory")).to_contain_text(MARKUP)
    expect(card(page, "Usage today")).to_contain_text("2 / 50")
    expect(card(page, "Context window")).to_contain_text("/ 128,000")
    expect(card(page, "Mandate")).to_contain_text("Asks firstterminal")
    assert is_plain_text(page)
    look("conversation")


def test_approving_and_settling_a_held_send(page, look, stage, link):
    sim = stage.sim
    sim.say(sim.chats[1], stage.ben, "use the shell", mention=True)
    stage.post("Approval needed")
    stage.post("Waiting.")
    sim.lose_next_send_reply()
    sim.say(sim.chats[2], stage.chen, "hello", mention=True)
    page.goto(link)
    page.get_by_role("link", name="Waiting 2").click()
    expect(card(page, "Waiting")).to_contain_text(MARKUP)
    expect(row(page, "held send")).to_contain_text(MARKUP)
    assert is_plain_text(page)
    look("waiting")

    page.get_by_role("button", name="Approve").click()
    stage.post("The approved call ran.")
    assert "operator" in [
        entry["approver"] for entry in json.loads(stage.gateway.troupe("audit", "--json").stdout)
    ]
    page.get_by_role("button", name="It arrived").click()
    expect(row(page, "held send")).to_contain_text("as sent")
    assert len([post for post in sim.posted if post.chat == sim.chats[2]]) == 1


def test_the_editor_saves_and_keeps_a_draft_that_is_refused(page, look, stage, link):
    soul = stage.gateway.home / "SOUL.md"
    page.goto(link)
    page.get_by_role("link", name="Context files").click()
    page.get_by_role("button", name="SOUL.md").click()
    text = page.get_by_label("Text of SOUL.md")
    look("files")
    text.fill(f"Be brief. {MARKUP}")
    page.get_by_role("link", name="Overview").click()
    expect(card(page, "Supervision tree")).to_be_visible()
    page.get_by_role("link", name="Context files").click()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("status")).to_have_text("Saved SOUL.md.")
    assert soul.read_text().strip() == f"Be brief. {MARKUP}"

    soul.write_text("Changed elsewhere.")
    text.fill("My draft")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("has changed since it was opened")
    expect(text).to_have_value("My draft")
    assert soul.read_text() == "Changed elsewhere."
    expect(page.locator("main pre")).to_have_text("Changed elsewhere.")
    page.get_by_role("button", name="Replace it with my draft").click()
    stage.eventually(lambda: soul.read_text() == "My draft")


def test_a_file_that_was_saved_empty_can_be_saved_again(page, stage, link):
    (agents := stage.gateway.root / "AGENTS.md").write_text("Old")
    page.goto(link)
    page.get_by_role("link", name="Context files").click()
    page.get_by_role("button", name="AGENTS.md").click()
    for words in ("", "New"):
        page.get_by_label("Text of AGENTS.md").fill(words)
        page.get_by_role("button", name="Save").click()
        stage.eventually(lambda words=words: agents.read_text() == words)
        expect(page.get_by_label("Text of AGENTS.md")).to_be_editable()


def test_rows_stay_put_so_a_double_click_decides_one_call(page, stage, link):
    sim, before = stage.sim, len(ledger(stage, "approval"))
    for chat in sim.chats[3:6]:
        sim.say(chat, stage.ben, "use the shell", mention=True)
        stage.eventually(lambda chat=chat: [post for post in stage.posts("Waiting.") if post.chat == chat])
    page.goto(link)
    page.get_by_role("link", name="Waiting").click()
    first, second, third = (row(page, chat) for chat in sim.chats[3:6])
    expect(third.get_by_role("button", name="Approve")).to_be_enabled()
    places = [each.bounding_box()["y"] for each in (first, second, third)]

    first.get_by_role("button", name="Approve").dblclick(delay=300)
    expect(first).to_contain_text(f"Approved terminal for Ben in dingtalk/{sim.chats[3]}")
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Waiting").click(modifiers=["Control"])
    row(opened.value, sim.chats[4]).get_by_role("button", name="Deny").click()
    sim.say(sim.chats[6], stage.ben, "use the shell", mention=True)
    expect(second).to_contain_text("Settled elsewhere")
    expect(row(page, sim.chats[6])).to_be_visible()
    assert [each.bounding_box()["y"] for each in (first, second, third)] == places
    assert [each["outcome"] for each in ledger(stage, "approval")[before:] if each["approver"]] == [
        "approved",
        "denied",
    ]


def test_a_drop_is_confirmed_and_recorded_and_an_undelivered_post_is_not_green(page, stage, link):
    chat = stage.sim.chats[7]
    stage.eventually(lambda: not json.loads(stage.gateway.troupe("status", "--json").stdout)["unsent"])
    stage.sim.lose_next_send_reply()
    stage.sim.say(chat, stage.chen, "hello", mention=True)
    page.goto(link)
    page.get_by_label("Show").select_option("trouble")
    expect(card(page, "Conversations").get_by_role("listitem")).to_have_count(1)
    card(page, "Conversations").get_by_role("link", name=chat).click()
    expect(card(page, "Why it answered, or not").locator(".tag.bad")).to_contain_text("held")
    page.get_by_role("link", name="1 undelivered").click()
    for agrees in (False, True):
        page.once("dialog", lambda dialog, agrees=agrees: dialog.accept() if agrees else dialog.dismiss())
        assert "drop" not in [each["outcome"] for each in ledger(stage, "post_settled")]
        row(page, chat).get_by_role("button", name="Drop").click()
    expect(row(page, chat)).to_contain_text("Dropped the post")
    assert ledger(stage, "post_settled")[-1]["outcome"] == "drop"


def test_a_quarantined_event_stands_out_with_its_text_and_cause(page, stage, link):
    chat = stage.sim.chats[8]
    stage.gateway.stop()

    async def quarantine():
        with Store(Folders(stage.gateway.home)) as store:
            event = Message(
                chat, "stuck", Person(stage.ben, "Ben"), f"look {MARKUP}", store.now(), mentions_us=True
            )
            await store.run(lambda tx: inbox.add(tx, chats.ensure(tx, "dingtalk", chat), event, "mention"))
            for _ in range(inbox.MAX_CRASHES):
                await store.run(lambda tx: inbox.count_crash(tx, inbox.open_items(tx)[-1]["seq"], "KeyError"))

    trio.run(quarantine)
    stage.start()
    page.goto(link)
    page.get_by_role("link", name="1 quarantined").click()
    expect(row(page, chat)).to_contain_text(f"Benlook {MARKUP}Handling it crashed 3 times: KeyError")
    row(page, chat).get_by_role("button", name="Retry").click()
    expect(row(page, chat)).to_contain_text("Queued the message from Ben")


def test_usage_is_charted_by_chat_and_by_person(page, look, link):
    page.goto(link)
    page.get_by_role("link", name="Usage").click()
    expect(page.locator(".chart .series0")).to_be_visible()
    page.get_by_label("Split").select_option("person")
    expect(card(page, "Usage").get_by_role("listitem").first).to_contain_text("Ben")
    look("usage")


def test_a_frozen_gateway_is_not_green(page, stage, link):
    page.goto(link)
    expect(page.locator("#gateway")).to_have_text("gateway running")
    green = page.locator("main .tag.good").first
    colour = green.evaluate("tag => getComputedStyle(tag).color")
    stage.gateway.process.send_signal(signal.SIGSTOP)
    try:
        expect(page.get_by_role("alert")).to_contain_text("does not answer")
        expect(green).not_to_have_css("color", colour)
    finally:
        stage.gateway.process.send_signal(signal.SIGCONT)
    expect(green).to_have_css("color", colour)


def test_a_stopped_console_is_not_green(page, stage):
    with serving("console", env=stage.gateway.env) as link:
        page.goto(link)
        expect(card(page, "Supervision tree")).to_be_visible()
    expect(page.locator("body")).to_have_class("stale")


def test_it_outlives_the_gateway(page, look, stage, link):
    page.goto(link)
    expect(page.locator("#gateway")).to_have_text("gateway running")
    stage.gateway.kill()
    expect(page.locator("#gateway")).to_have_text("gateway stopped")
    look("stopped")
    stage.start()
    expect(card(page, "Supervision tree")).to_contain_text("dingtalkup")
