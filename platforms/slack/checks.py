"""What doctor and setup try: the tokens, their scopes, and the bot's place in each enabled chat."""

from collections.abc import Iterable

from ..port import Finding
from .api import FAILURES, Api, ApiError
from .app import OPTIONAL_SCOPES, REQUIRED_SCOPES
from .workspaces import Workspaces, identify

MAX_CHATS = 40


async def check(app: Api, workspaces: Workspaces, chats: Iterable[str]) -> list[Finding]:
    findings = [await _app_token(app)]
    for api in workspaces.apis:
        findings += await _bot_token(api)
    if all(finding.level != "error" for finding in findings):
        for chat in list(chats)[:MAX_CHATS]:
            findings += await _membership(workspaces, chat)
    return findings


async def _app_token(app: Api) -> Finding:
    try:
        await app.call("apps.connections.open")  # An address that is never dialled takes no events.
    except FAILURES as error:
        fix = "Switch on Socket Mode, and set SLACK_APP_TOKEN to an app-level token with connections:write."
        return Finding("error", f"No socket can be opened: {error}", fix)
    return Finding("ok", "SLACK_APP_TOKEN can open a socket")


async def _bot_token(api: Api) -> list[Finding]:
    try:
        workspace = await identify(api)
    except FAILURES as error:
        return [Finding("error", str(error), f"Set {api.source} to the app's Bot User OAuth Token.")]
    return [Finding("ok", f"{api.source} is the bot {workspace.us.user} in {workspace.name}")] + [
        Finding(
            "error" if scope in REQUIRED_SCOPES else "warning",
            f"The bot lacks the scope {scope}, which is needed for {purpose}",
            "Add it under OAuth & Permissions, and reinstall the app.",
        )
        for scope, purpose in (REQUIRED_SCOPES | OPTIONAL_SCOPES).items()
        if api.scopes is not None and scope not in api.scopes
    ]


async def _membership(workspaces: Workspaces, chat: str) -> list[Finding]:
    fix = "Invite the bot with /invite. enabled_chats takes ids, such as C0123ABCD, and not names."
    try:
        channel = (await (await workspaces.of_chat(chat)).api.call("conversations.info", channel=chat))[
            "channel"
        ]
    except FAILURES as error:
        if not (isinstance(error, ApiError) and error.code == "channel_not_found"):
            return [Finding("warning", f"Cannot tell whether the bot is in {chat}: {error}")]
        channel = {}
    is_in = channel.get("is_member") or channel.get("is_im")
    return [] if is_in else [Finding("error", f"The bot is not in the enabled chat {chat}", fix)]
