"""The manifest to create a Slack app from. Apps made in their own workspace get Slack's full rate limits."""

from typing import Any

_EVENTS = (
    "app_mention",
    *(f"message.{kind}" for kind in ("channels", "groups", "im", "mpim")),
    "app_uninstalled",
    "tokens_revoked",
)

# What stops working without each scope.
REQUIRED_SCOPES = {
    "app_mentions:read": "hearing mentions",
    "channels:history": "hearing public channels",
    "chat:write": "answering",
}
OPTIONAL_SCOPES = {
    "channels:read": "listing public channels",
    "commands": "/tag",
    "files:read": "reading files",
    "files:write": "sending files",
    "groups:history": "hearing private channels",
    "groups:read": "listing private channels",
    "im:history": "hearing DMs",
    "im:read": "finding DMs",
    "im:write": "DMs to admins",
    "mpim:history": "hearing group DMs",
    "mpim:read": "finding group DMs",
    "reactions:write": "the eyes on a question",
    "usergroups:read": "user groups, such as @sre, in the config",
    "users:read": "people's names",
}


def manifest(name: str = "Hermes") -> dict[str, Any]:
    commands = [
        {"command": "/tag", "description": "What the bot knows and may do here", "usage_hint": "help"},
        {"command": "/hermes", "description": "Run one of Hermes's commands", "usage_hint": "help"},
    ]
    return {
        "display_information": {"name": name, "description": "Answers when mentioned, knowing the context."},
        "features": {
            "app_home": {"messages_tab_enabled": True, "messages_tab_read_only_enabled": False},
            "bot_user": {"display_name": name, "always_online": True},
            "slash_commands": [{**command, "should_escape": True} for command in commands],
        },
        "oauth_config": {"scopes": {"bot": sorted(REQUIRED_SCOPES | OPTIONAL_SCOPES)}},
        "settings": {
            "event_subscriptions": {"bot_events": list(_EVENTS)},
            "interactivity": {"is_enabled": True},
            "socket_mode_enabled": True,
            "token_rotation_enabled": False,
        },
    }
