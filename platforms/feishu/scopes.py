"""What an app must be granted and subscribed to in the developer console, and what it lacks. Pure."""

from collections.abc import Collection, Mapping

CONSOLES = {"feishu": "https://open.feishu.cn/app", "lark": "https://open.larksuite.com/app"}

HEARS_GROUPS = "im:message.group_msg"
# What stops working without each scope.
REQUIRED_SCOPES = {
    "im:message:send_as_bot": "answering",
    "im:message.group_at_msg:readonly": "hearing mentions in groups",
    "im:message.p2p_msg:readonly": "hearing DMs",
    HEARS_GROUPS: "hearing what is said before a mention",
    "im:message:readonly": "quotes, forwards, attachments, recalls and catching up after an outage",
}
OPTIONAL_SCOPES = {
    "im:resource": "sending images and files",
    "im:chat:read": "listing and checking chats",
    "im:chat.members:read": "people's names",
    "im:message.reactions:write_only": "the reaction on a question that is being worked on",
}
EVENTS = (
    "im.message.receive_v1",
    "im.message.recalled_v1",
    "im.chat.member.bot.added_v1",
    "im.chat.member.bot.deleted_v1",
    "im.chat.disbanded_v1",
)
# The console keeps these apart from events.
CALLBACKS = ("card.action.trigger",)

# Wider or older scopes that do as well.
_STAND_INS = {
    "im:message:send_as_bot": {"im:message"},
    "im:message.group_at_msg:readonly": {"im:message.group_at_msg", HEARS_GROUPS},
    "im:message.p2p_msg:readonly": {"im:message.p2p_msg"},
    HEARS_GROUPS: {"im:message.group_msg:readonly"},
    "im:message:readonly": {"im:message"},
    "im:resource": {"im:resource:upload"},
    "im:chat:read": {"im:chat", "im:chat:readonly"},
    "im:chat.members:read": {"im:chat", "im:chat:readonly", "contact:user.base:readonly"},
    "im:message.reactions:write_only": {"im:message"},
}


def batch_import() -> dict[str, dict[str, list[str]]]:
    """As JSON, this can be pasted into the console's batch import of scopes."""
    return {"scopes": {"tenant": sorted(REQUIRED_SCOPES | OPTIONAL_SCOPES), "user": []}}


def lacking(wanted: Mapping[str, str], granted: Collection[str]) -> dict[str, str]:
    return {
        scope: purpose
        for scope, purpose in wanted.items()
        if scope not in granted and _STAND_INS[scope].isdisjoint(granted)
    }
