"""dingtalk-stream's own client, against the simulator."""

import asyncio
import json
import threading

import dingtalk_stream
import httpx
import pytest
from dingtalk_stream import AckMessage, ChatbotHandler, ChatbotMessage, Credential, DingTalkStreamClient
from hermes_troupe.platforms.simulators.dingtalk import DingTalkSimulator
from hermes_troupe.platforms.simulators.dingtalk_api import CARD_TEMPLATE, STAFF
from support.conformance import PICTURE
from support.stage import eventually


class Listener(ChatbotHandler):
    def __init__(self):
        super().__init__()
        self.heard = []

    async def process(self, callback):
        self.heard.append(ChatbotMessage.from_dict(callback.data))
        return AckMessage.STATUS_OK, "OK"


class Finished(KeyboardInterrupt):
    """The client's loop swallows cancellation and every other error."""


@pytest.fixture
def sim(monkeypatch):
    with DingTalkSimulator() as sim:
        for module in (dingtalk_stream.stream, dingtalk_stream.chatbot, dingtalk_stream.card_replier):
            monkeypatch.setattr(module, "DINGTALK_OPENAPI_ENDPOINT", sim.url)
        monkeypatch.setattr(
            DingTalkStreamClient, "OPEN_CONNECTION_API", f"{sim.url}/v1.0/gateway/connections/open"
        )
        # It would open a UDP socket towards a public address.
        monkeypatch.setattr(DingTalkStreamClient, "get_host_ip", lambda self: "127.0.0.1")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield sim


@pytest.fixture
def bot(sim):
    client, listener = DingTalkStreamClient(Credential(*sim.env.values())), Listener()
    client.register_callback_handler(ChatbotMessage.TOPIC, listener)
    thread = threading.Thread(target=lambda: asyncio.run(client.start()), daemon=True)
    thread.start()
    eventually(lambda: sim.connections)
    yield listener

    def finish():
        raise Finished

    client.open_connection = finish
    sim.signal("disconnect", {"reason": "the test is over"})
    thread.join(30)


def hear(sim, bot, text, **options):
    said = sim.say(sim.chats[0], sim.people["Ada"], text, mention=True, **options)
    eventually(lambda: said in sim.acked)
    return bot.heard[-1]


def test_it_hears_only_mentions_and_replies_by_webhook(sim, bot):
    sim.say(sim.chats[0], sim.people["Ben"], "lunch?")
    message = hear(sim, bot, "hello")
    assert (len(bot.heard), message.text.content, message.is_in_at_list) == (1, " hello", True)
    assert message.sender_staff_id == STAFF[sim.people["Ada"]]
    assert bot.reply_markdown("title", "**hi**", message)["errcode"] == 0
    assert [(post.text, post.pings) for post in sim.posted] == [("**hi**", (sim.people["Ada"],))]
    sim.sessions.clear()
    assert bot.reply_text("late", message)["errcode"] == 300001


def test_it_answers_pings_and_reconnects_when_told(sim, bot):
    ping = sim.signal("ping", {"opaque": "abc"})
    assert json.loads(eventually(lambda: sim.answers.get(ping))["data"]) == {"opaque": "abc"}
    first = sim.peers[0]
    sim.signal("disconnect", {"reason": "routine"})
    eventually(lambda: sim.peers[:1] not in ([], [first]))
    assert hear(sim, bot, "again").text.content == " again"


def test_it_finds_a_picture_and_streams_a_card(sim, bot):
    message = hear(sim, bot, "look", files=[PICTURE])
    [code] = message.get_image_list()
    assert httpx.get(bot.get_image_download_url(code), trust_env=False).content == PICTURE.data
    cards = dingtalk_stream.AICardReplier(bot.dingtalk_client, message)
    card = cards.create_and_deliver_card(CARD_TEMPLATE, {"content": ""}, at_all=True)
    cards.streaming(card, "content", "Done.", append=False, finished=True, failed=False)
    assert [(post.text, post.pings) for post in sim.posted] == [("Done.", ("everyone",))]


def test_it_gets_nothing_with_rejected_credentials(sim):
    sim.reject_credentials(True)
    client = DingTalkStreamClient(Credential(*sim.env.values()))
    assert (client.open_connection(), client.get_access_token(), len(sim.calls)) == (None, None, 2)
