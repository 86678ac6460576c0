"""The console with 60 chats on Slack, and its explanations."""

import threading

import pytest
from hermes_troupe.platforms.simulators.slack import SlackSimulator
from playwright.sync_api import expect
from support.serving import serving
from support.stage import PATIENCE, Stage

pytestmark = pytest.mark.browser
RELEASE = threading.Event()


def script(request):
    return str(RELEASE.wait(PATIENCE)) if "slowly" in request.user_text else "Hello."


@pytest.fixture(scope="module")
def stage():
    sim = SlackSimulator(chats=61)
    with Stage(sim, script, block={"enabled_chats": sim.chats[:60], "history_days": 30}) as stage:
        for chat in sim.chats:
            stage.eventually(lambda said=sim.say(chat, stage.ben, "morning"): said in sim.acked)  # noqa: B008
        with serving("console", env=stage.gateway.env) as stage.link:
            yield stage


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def test_an_update_keeps_focus_and_scroll_and_a_chat_opens_at_its_top(page, stage):
    page.goto(stage.link)
    chats = card(page, "Conversations").get_by_role("listitem")
    expect(chats).to_have_count(60)
    page.get_by_label("Search chats").press_sequentially("chat5", delay=300)
    expect(chats).to_have_count(10)
    page.get_by_label("Search chats").fill("")
    last = card(page, "Conversations").get_by_role("link", name="#chat59")
    last.focus()
    scrolled = page.evaluate("scrollY")
    stage.sim.say(stage.sim.chats[59], stage.ben, "hi", mention=True)
    expect(chats.last).to_contain_text("1 turn")
    expect(last).to_be_focused()
    assert scrolled > 1000
    assert abs(page.evaluate("scrollY") - scrolled) < 100
    last.click()
    expect(card(page, "History")).to_contain_text("Kept for 30 days")
    assert page.evaluate("scrollY") == 0
    page.get_by_role("link", name="Overview").click()
    page.get_by_label("Sort").select_option("tokens")
    expect(chats.first).to_contain_text("#chat59")
    page.set_viewport_size({"width": 375, "height": 740})
    assert (
        card(page, "Supervision tree").bounding_box()["y"] < card(page, "Conversations").bounding_box()["y"]
    )


def test_a_missed_mention_a_chat_that_is_not_enabled_and_an_outage_are_explained(page, stage):
    sim = stage.sim
    for line in ("hermes, what about invoice 42?", *(f"chatter {n}" for n in range(15))):
        sim.say(sim.chats[1], stage.chen, line)
    sim.say(sim.chats[60], stage.chen, "anyone?", mention=True)
    page.goto(stage.link)
    card(page, "Conversations").get_by_role("link", name="#chat01").click()
    expect(card(page, "Why it answered, or not")).to_contain_text("chatter 14")
    expect(card(page, "Why it answered, or not")).to_contain_text("invoice 42?it did not address the bot")
    page.get_by_role("link", name="Overview").click()
    page.get_by_label("Show").select_option("other")
    card(page, "Conversations").get_by_role("link", name="#chat60").click()
    expect(page.locator("main")).to_contain_text("This chat is not enabled")
    sim.set_outage(True)
    expect(page.locator("main")).to_contain_text("slack is down")
    sim.set_outage(False)
    stage.eventually(lambda: sim.connections)


def test_a_turn_that_was_killed_with_the_gateway_is_red_and_names_stay(page, stage):
    stage.sim.say(stage.sim.chats[2], stage.ben, "slowly", mention=True)
    stage.request("slowly")
    stage.gateway.kill()
    RELEASE.set()
    page.goto(stage.link)
    card(page, "Conversations").get_by_role("link", name="#chat02").click()
    expect(card(page, "Queue").locator(".tag.bad")).to_have_text("1 interrupted")
    expect(card(page, "Why it answered, or not").locator(".tag.bad")).to_contain_text("the gateway stopped")
