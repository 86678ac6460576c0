import pytest
from hermes_troupe.platforms.simulators.slack import SlackSimulator
from hermes_troupe.platforms.slack import history
from hermes_troupe.platforms.slack.api import Api
from support import conformance, past


class TestSlack(conformance.ConnectorSuite, past.PastSuite):
    simulator = SlackSimulator

    @pytest.fixture
    def short_pages(self, monkeypatch):
        monkeypatch.setattr(history, "PAGE", 2)

    async def test_an_empty_page_is_not_the_chats_beginning(self, rig, monkeypatch):
        async with rig.connected() as connector:
            await rig.hear("long ago")
            call = Api.call

            async def empty_at_first(api, method, **args):
                if method == "conversations.history" and not args.get("cursor"):
                    return {"messages": [], "response_metadata": {"next_cursor": "0"}}
                return await call(api, method, **args)

            monkeypatch.setattr(Api, "call", empty_at_first)
            page = await connector.read_back(rig.chat, None)
        assert [message.text for message in page.messages] == ["long ago"]
