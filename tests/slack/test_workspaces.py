import json

import httpx
from hermes_troupe.platforms.port import Setup
from hermes_troupe.platforms.slack.workspaces import Workspaces


def three_workspaces(request):
    """The token xoxb-N belongs to team TN, which alone knows the channel CN."""
    number = request.headers["authorization"][-1]
    if request.url.path.endswith("auth.test"):
        return httpx.Response(200, json={"ok": True, "team_id": f"T{number}", "user_id": "U", "bot_id": "B"})
    knows = request.content.decode() == f"channel=C{number}"
    return httpx.Response(200, json={"ok": knows, "error": "channel_not_found"})


async def test_each_chat_gets_the_token_of_its_own_workspace(tmp_path):
    (tmp_path / "slack_tokens.json").write_text(json.dumps({"T3": {"token": "xoxb-3"}}))
    client = httpx.AsyncClient(
        transport=httpx.MockTransport(three_workspaces), base_url="http://slack.test/api/"
    )
    workspaces = Workspaces(Setup({"SLACK_BOT_TOKEN": "xoxb-1, xoxb-2"}, hermes_home=tmp_path), client)
    assert [(await workspaces.of_chat(chat)).us.team for chat in ("C2", "C3", "C1")] == ["T2", "T3", "T1"]
