"""slack-sdk's own clients, against the simulator."""

import pytest
from hermes_troupe.platforms.simulators.slack import SlackSimulator
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError
from slack_sdk.socket_mode import SocketModeClient
from slack_sdk.socket_mode.response import SocketModeResponse
from support.stage import eventually


@pytest.fixture
def sim():
    with SlackSimulator() as sim:
        yield sim


@pytest.fixture
def web(sim):
    return WebClient(sim.env["SLACK_BOT_TOKEN"], sim.settings["base_url"], retry_handlers=[])


def test_the_socket_client_hears_a_mention_twice_and_acknowledges(sim, web):
    kinds = []

    def listen(client, request):
        kinds.append(request.payload["event"]["type"])
        client.send_socket_mode_response(SocketModeResponse(request.envelope_id))

    client = SocketModeClient(sim.env["SLACK_APP_TOKEN"], web_client=web, ping_interval=0.5)
    client.socket_mode_request_listeners.append(listen)
    client.connect()
    try:
        eventually(lambda: sim.connections)
        said = sim.say(sim.chats[0], sim.people["Ada"], "hello", mention=True)
        eventually(lambda: sim.acked == [said] and sorted(kinds) == ["app_mention", "message"])
    finally:
        client.close()


def test_the_web_client_posts_edits_uploads_and_pages(sim, web):
    chat, sim.page_size = sim.chats[0], 2
    root = web.chat_postMessage(channel=chat, text="<!channel> draft")["ts"]
    assert sim.posted[0].pings == ("everyone",)
    web.chat_update(channel=chat, ts=root, text="a &lt; b")
    web.files_upload_v2(channel=chat, thread_ts=root, filename="a.txt", content="words")
    later = [sim.say(chat, sim.people["Ben"], str(n)) for n in range(3)]

    assert [(post.text, post.thread) for post in sim.posted] == [("a < b", None), ("", root)]
    assert sim.posted[1].file.data == b"words"
    pages = web.conversations_history(channel=chat)
    assert [message["ts"] for page in pages for message in page["messages"]] == [*reversed(later), root]


def test_the_web_client_understands_its_faults(sim, web):
    sim.throttle_next_send(7)
    with pytest.raises(SlackApiError) as throttled:
        web.chat_postMessage(channel=sim.chats[0], text="hi")
    assert throttled.value.response.headers["retry-after"] == "7"
    sim.reject_credentials(True)
    with pytest.raises(SlackApiError, match="invalid_auth"):
        web.auth_test()
