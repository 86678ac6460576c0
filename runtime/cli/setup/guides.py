"""What to tell and to ask a newcomer, for each platform."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from ....platforms.catalogue import CATALOGUE


@dataclass(frozen=True)
class Variable:
    name: str
    question: str
    secret: bool = True
    required: bool = True


@dataclass(frozen=True)
class Guide:
    # How to make the app, or whatever the credentials belong to.
    steps: Callable[[], str]
    variables: tuple[Variable, ...] = ()
    # How the bot gets into a chat.
    invitation: str = ""
    # Never asked for, but saved if the environment has them, since the gateway may not inherit it.
    rarer: tuple[str, ...] = ()


def _slack() -> str:
    manifest = json.dumps(CATALOGUE["slack"].load("manifest").manifest())
    return f"""\
1. At https://api.slack.com/apps choose Create New App, then From a manifest, and paste this:

{manifest}

2. Install the app to your workspace. That gives the bot token.
3. Under Basic Information, make an app-level token with the scope connections:write."""


def _feishu() -> str:
    app = CATALOGUE["feishu"].load("scopes")
    return f"""\
1. At {app.CONSOLES["feishu"]} (Lark: {app.CONSOLES["lark"]}) create a custom app, and add a bot.
2. Under Permissions & Scopes, import these:

{json.dumps(app.batch_import())}

3. Under Events & Callbacks choose the persistent connection. You may need the gateway running to save it.
   Events: {", ".join(app.EVENTS)}. Callbacks: {", ".join(app.CALLBACKS)}.
4. Publish a version. The id and the secret are under Credentials & Basic Info."""


def _dingtalk() -> str:
    return """\
1. At https://open-dev.dingtalk.com create an internal app, and add a robot to it in Stream mode.
2. Publish it. The client id and secret are under Credentials."""


def _matrix() -> str:
    login = {
        "type": "m.login.password",
        "identifier": {"type": "m.id.user", "user": "BOT"},
        "password": "...",
    }
    return f"""\
1. Make an account for the bot on your homeserver.
2. Sign it in. The answer has its access_token:

curl https://HOMESERVER/_matrix/client/v3/login -d '{json.dumps(login)}'

   Do not copy the token of a session in Element: that device has encryption keys of its own.
3. Invite the bot to its rooms. It joins those that you enable here.
4. For encrypted rooms, install the extra: pip install 'hermes-troupe[matrix]'"""


def _line() -> str:
    return """\
1. Install chatmux (https://github.com/echoedinvoker/chatmux), start it, and log in to LINE there.
2. To keep it running, see `troupe service chatmux --help`.
LINE starts in observe mode, where nothing is ever sent. `--mode active` lets the bot answer."""


def _atalk() -> str:
    return "In the aTalk app, create an agent and issue its activation token. The gateway will spend it."


def _chips() -> str:
    return "In Chips, make a join link for an agent. Start the gateway, which spends it, within 15 minutes."


GUIDES = {
    "slack": Guide(
        _slack,
        (
            Variable("SLACK_BOT_TOKEN", "Bot token (xoxb-...)"),
            Variable("SLACK_APP_TOKEN", "App token (xapp-...)"),
        ),
        "Type /invite in a channel, and add the app",
    ),
    "feishu": Guide(
        _feishu,
        (
            Variable("FEISHU_APP_ID", "App ID (cli_...)", secret=False),
            Variable("FEISHU_APP_SECRET", "App secret"),
            Variable("FEISHU_DOMAIN", "feishu or lark (Enter for feishu)", secret=False, required=False),
        ),
        "Add the bot in a group's settings",
        ("FEISHU_ENCRYPT_KEY", "FEISHU_VERIFICATION_TOKEN"),
    ),
    "dingtalk": Guide(
        _dingtalk,
        (
            Variable("DINGTALK_CLIENT_ID", "Client ID", secret=False),
            Variable("DINGTALK_CLIENT_SECRET", "Client secret"),
        ),
        "Add the robot in a group's settings",
    ),
    "matrix": Guide(
        _matrix,
        (
            Variable("MATRIX_HOMESERVER", "Homeserver (https://...)", secret=False),
            Variable("MATRIX_ACCESS_TOKEN", "Access token"),
        ),
        "Invite it to a room",
        ("MATRIX_RECOVERY_KEY", "MATRIX_E2EE_MODE", "MATRIX_PROXY"),
    ),
    "line_user": Guide(_line, invitation="Write in a LINE chat, so that chatmux knows of it"),
    "atalk": Guide(
        _atalk,
        (
            Variable(
                "ATALK_AGENT_TOKEN", "Activation token (Enter if it is paired, or saved)", required=False
            ),
            Variable(
                "ATALK_CREDENTIAL_PATH",
                "Credential file (Enter for the default)",
                secret=False,
                required=False,
            ),
        ),
        rarer=("ATALK_BASE_URL",),
    ),
    "chips": Guide(
        _chips,
        (Variable("CHIPS_JOIN_LINK", "Join link (Enter if it has joined, or is saved)", required=False),),
        rarer=("CHIPS_URL", "CHIPS_HARNESS_ID", "CHIPS_HARNESS_TOKEN"),
    ),
}
