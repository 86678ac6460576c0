"""`troupe demo --web` in Chromium."""

import os
import re

import pytest
from hermes_troupe.runtime.cli.demo.late_mention import CLUE
from hermes_troupe.runtime.cli.demo.pictures import bar_chart
from playwright.sync_api import expect
from support.serving import serving

pytestmark = pytest.mark.browser
MARKUP = "<b>zebra</b><img src=x onerror=alert(1)>"
DROP = """([name, type, bytes]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([new Uint8Array(bytes)], name, {type}));
  document.getElementById("chat").dispatchEvent(new DragEvent("drop", {dataTransfer}));
}"""


@pytest.fixture(scope="module")
def link():
    with serving("demo", "--web", env={"PATH": os.defpath}) as link:
        yield link


class Demo:
    def __init__(self, page):
        self.page = page
        self.console = page.frame_locator("#console")
        self.messages = page.get_by_role("list", name="Messages")

    def press(self, label):
        self.page.locator("#chat").get_by_role("button", name=label).click()

    def say(self, name, text):
        self.page.get_by_label("Speaking as").select_option(name)
        box = self.page.get_by_label("Message", exact=True)
        box.fill(text)
        box.press("Enter")
        expect(box).to_have_value("")


@pytest.fixture
def demo(page, link):
    page.set_viewport_size({"width": 1440, "height": 860})
    page.goto(link)
    expect(page.locator("#link")).to_have_text("connected")
    return Demo(page)


def test_a_late_mention_shows_its_evidence_beside_the_chat(demo, look):
    demo.press("Let them talk")
    expect(demo.messages).to_contain_text("Stairs it is")
    demo.press("Ask late")
    expect(demo.messages).to_contain_text("Images: 3")
    evidence = demo.console.get_by_role("region", name="Evidence for the last answer")
    expect(evidence).to_contain_text(CLUE)
    expect(evidence).to_contain_text("3 files")
    expect(
        evidence.get_by_role("listitem").filter(has=demo.console.get_by_alt_text("latency.png"))
    ).to_contain_text("Ada")
    expect(demo.console.get_by_role("heading", level=1)).to_have_text("#chat00")
    expect(demo.console.get_by_role("region", name="Why it answered")).to_contain_text("Chen")
    expect(demo.messages.locator("code").first).to_contain_text("/tag")
    look("demo")


def test_the_tour_recalls_reminds_and_charts_and_the_chat_follows_its_end(demo, look):
    demo.page.set_viewport_size({"width": 1000, "height": 700})
    demo.press("Ask about last week")
    expect(demo.messages).to_contain_text("from last week: “We decided on the boathouse")
    demo.press("Set a reminder")
    expect(demo.console.get_by_role("region", name="Tasks")).to_contain_text("book the boathouse")
    expect(demo.messages).to_contain_text("Reminder")
    demo.press("Chart a spreadsheet")
    expect(demo.messages).to_contain_text("north 260, south 200, east 150")
    expect(demo.messages.locator("img[alt$='totals.png'][src]")).to_be_in_viewport(ratio=1)
    look("demo-tour")


def test_an_address_is_no_mention(demo):
    demo.say("Ben", "write to support@hermes.com")
    expect(demo.messages.get_by_role("listitem").last).to_have_text(
        re.compile(r"write to support@hermes\.com$")
    )


def test_only_the_admin_can_approve(demo, look):
    demo.press("Need approval")
    expect(demo.console.get_by_role("region", name="Waiting")).to_contain_text("df -h .")
    expect(demo.messages).to_contain_text("Approval needed")
    look("demo-approval")
    demo.page.get_by_label("Speaking as").select_option("Ben")
    demo.press("Approve")
    expect(demo.messages).to_contain_text("cannot approve your own request")
    demo.page.get_by_label("Speaking as").select_option("Ada")
    demo.press("Approve")
    expect(demo.messages).to_contain_text("Filesystem")


def test_a_dropped_image_reaches_the_model_and_markup_stays_text(demo):
    demo.page.evaluate(DROP, ["notes.txt", "text/plain", [65]])
    demo.press("Send")
    expect(demo.page.locator("#toast")).to_contain_text("notes.txt is not a PNG")
    demo.press("notes.txt")
    demo.page.evaluate(DROP, ["<i>.png", "image/png", list(bar_chart([5, 50], "00aa00"))])
    demo.say("Ben", MARKUP)
    demo.say("Chen", "@Hermes what is in Ben's zebra image?")
    expect(demo.messages).to_contain_text("Images: 1")
    expect(demo.messages).to_contain_text(MARKUP)
    demo.console.get_by_role("region", name="Conversations").get_by_role("link").click()
    evidence = demo.console.get_by_role("region", name="Evidence for the last answer")
    expect(evidence).to_contain_text(MARKUP)
    expect(evidence).to_contain_text("<i>.png")
    assert not demo.messages.locator("b, i, img:not([src^='data:'])").count()
    assert not evidence.locator("b, i, img:not(.thumbnail)").count()


def test_a_question_asked_while_cut_off_is_answered_on_recovery(demo, look):
    answers = demo.messages.get_by_text("I am scripted")
    before = answers.count()
    demo.press("Cut the connection")
    expect(demo.console.get_by_role("region", name="Supervision tree")).to_contain_text("slackdown")
    demo.say("Ada", "@Hermes are you there?")
    look("demo-cut")
    demo.press("Restore the connection")
    expect(answers).to_have_count(before + 1)
    expect(demo.console.get_by_role("region", name="Supervision tree")).to_contain_text("slackup")


@pytest.mark.parametrize("platform", ["dingtalk", "atalk"])
def test_a_service_that_delivers_only_mentions_says_so_where_it_bites(page, platform):
    with serving("demo", "--web", "--platform", platform, env={"PATH": os.defpath}) as link:
        page.goto(link)
        expect(page.locator("#link")).to_have_text("connected")
        demo = Demo(page)
        demo.press("Let them talk")
        expect(demo.messages).to_contain_text("only what mentions it")
        demo.press("Ask late")
        expect(demo.messages).to_contain_text("Images: 3")
        expect(demo.messages).not_to_contain_text("staff100")
        demo.press("Cut the connection")
        expect(demo.messages).to_contain_text("a question may be lost")


def test_feishu_shows_the_chart_and_each_ping_once(page):
    with serving("demo", "--web", "--platform", "feishu", env={"PATH": os.defpath}) as link:
        page.goto(link)
        expect(page.locator("#link")).to_have_text("connected")
        demo = Demo(page)
        demo.press("Chart a spreadsheet")
        expect(demo.messages.locator("img[src]")).to_be_visible()
        demo.press("Need approval")
        expect(demo.messages).to_contain_text("Approval needed")
        assert demo.messages.inner_text().count("@Ada") == 1


def test_a_decided_card_on_chips_loses_its_buttons(page):
    with serving("demo", "--web", "--platform", "chips", env={"PATH": os.defpath}) as link:
        page.goto(link)
        expect(page.locator("#link")).to_have_text("connected")
        demo = Demo(page)
        demo.press("Need approval")
        demo.press("Deny")
        expect(demo.messages.get_by_role("button")).to_have_count(0)
