"""The console in Chromium, on a real gateway. DingTalk cannot confirm a send, so a lost reply is held."""

import json

import pytest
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


def is_plain_text(page):
    return not page.locator("main :is(img, b, script)").count() and "owned" not in page.title()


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
    expect(card(page, "Approvals")).to_contain_text(MARKUP)
    expect(card(page, "Held sends")).to_contain_text(MARKUP)
    assert is_plain_text(page)
    look("waiting")

    page.get_by_role("button", name="Approve").click()
    stage.post("The approved call ran.")
    assert "operator" in [
        entry["approver"] for entry in json.loads(stage.gateway.troupe("audit", "--json").stdout)
    ]
    page.get_by_role("button", name="It arrived").click()
    expect(card(page, "Held sends")).to_contain_text("No send is in doubt")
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


def test_it_outlives_the_gateway(page, look, stage, link):
    page.goto(link)
    expect(page.locator("#gateway")).to_have_text("gateway running")
    stage.gateway.kill()
    expect(page.locator("#gateway")).to_have_text("gateway stopped")
    look("stopped")
    stage.start()
    expect(card(page, "Supervision tree")).to_contain_text("dingtalkup")
