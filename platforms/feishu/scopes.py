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
# Asked for only where `triggers.bots` is set.
BOT_SCOPES = {"im:message.group_at_msg.include_bot:readonly": "hearing other bots' mentions (triggers.bots)"}
# Only doctor names these, since an app may well do without.
DOCUMENT_SCOPES = {
    "docx:document:readonly": "reading a linked document",
    "docs:permission.member:retrieve": "finding out who may see a linked document",
    "docs:permission.setting:read": "finding out whether a linked document is open to the organisation",
    "wiki:node:read": "reading a link into the wiki",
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
    "im:message.group_at_msg.include_bot:readonly": {"im:message.group_msg.include_bot:read"},
    "docx:document:readonly": {"docx:document"},
    **{f"docs:permission.{what}": {"drive:drive"} for what in ("member:retrieve", "setting:read")},
    "wiki:node:read": {"wiki:wiki", "wiki:wiki:readonly"},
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
        if scope not in granted and _STAND_INS.get(scope, set()).isdisjoint(granted)
    }
