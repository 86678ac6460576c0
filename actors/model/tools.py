"""One record for each tool: what the model is told, what the gate checks, and who answers it.

Those of Hermes's tools come from reading 0.19 and 0.22. `register()` imports this, so it must stay light.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from fnmatch import fnmatchcase
from typing import Any, Literal

MEMORY_TYPES = ("fact", "decision", "solution", "lesson", "convention")


class Argument(Enum):
    """What the tool does with an argument, and so what the gate must make sure of."""

    # One file. Given a folder, tools list its neighbours or write beside it.
    FILE = auto()
    # A file that is written as text, and then checked by a compiler if it looks like source code.
    EDITED = auto()
    # Where the tool works. Left out, that would be the gateway's own working folder.
    FOLDER = auto()
    # A web address, or else a file.
    SOURCE = auto()
    # A multi-file patch, whose headers name files.
    PATCH = auto()
    # A regular expression or a glob, which goes on a command line with no `--` before it.
    PATTERN = auto()
    # A JSON Schema, whose references are fetched.
    SCHEMA = auto()
    # The tool itself keeps it within a skill.
    IN_SKILL = auto()


@dataclass(frozen=True, slots=True)
class Tool:
    # "chat": with its arguments confined, it reaches nothing of another chat's. "shell": it runs what it is
    # told. "beyond": it reaches past the chat in some other way. "unknown": nobody has read it.
    reach: Literal["chat", "shell", "beyond", "unknown"]
    arguments: Mapping[str, Argument] = field(default_factory=dict)
    # A turn that used only such tools can safely run again after a crash.
    harmless: bool = False
    # The argument that is set to the chat's folder when left out, even where paths go unchecked.
    workdir: str | None = None
    # It makes files in the chat's folder, and so is refused once that is full.
    writes: bool = False
    # Anyone may use it on this turn's attachments.
    reads_attachments: bool = False
    # Where it needs no mandate: in every chat, or in those with shared memory.
    always_on: Literal["everywhere", "with_shared_memory"] | None = None
    # `module:function` in `actors/tools`, if we answer it ourselves.
    handler: str | None = None
    # The description and parameters of a tool that we add to the agent.
    schema: Mapping[str, Any] | None = None
    # The same for one of Hermes's that we answer, whose own would promise what ours does not do.
    retold: Mapping[str, Any] | None = None
    # If the chat's sandbox runs it, where there is one: its description and parameters there.
    sandboxed: Mapping[str, Any] | None = None


def _schema(description: str, required: list[str], **properties: Mapping[str, Any]) -> dict[str, Any]:
    parameters = {"type": "object", "properties": properties, "required": required}
    return {"description": description, "parameters": parameters}


def _text(description: str) -> dict[str, str]:
    return {"type": "string", "description": description}


_DUE = _text(
    "ISO 8601 such as 2030-01-31T09:00, in the asker's time zone unless it has an offset; or `in 20m`."
)
_ASSIGNEE = _text("A name or an id of someone in this chat.")
_STATUS = {"type": "string", "enum": ["open", "done", "cancelled"]}
_IN_SANDBOX = (
    "in this chat's sandbox. It has the system's programs, this turn's attachments read-only, and the chat's "
    "folder, where it starts and where files last. Each call starts afresh, with an empty /tmp. It cannot "
    "make links or pipes on disk, and has no network unless the operator allows it."
)
_PROCESS = Tool(
    "beyond",
    sandboxed=_schema(
        "Look after a command that terminal started in the background. All end with this turn.",
        ["action"],
        action={
            "type": "string",
            "enum": ["list", "poll", "log", "wait", "kill", "write", "submit", "close"],
        },
        session_id={"type": "string"},
        data=_text("For write, and for submit, which adds a line break."),
        timeout={"type": "integer", "description": "For wait: seconds."},
    ),
)
_IMAGES = {"image_url": Argument.SOURCE, "reference_image_urls": Argument.SOURCE}
_UNKNOWN = Tool("unknown")
TOOLS: Mapping[str, Tool] = {
    # Ours, or answered by us.
    "clarify": Tool("chat", harmless=True, always_on="everywhere", handler="clarify:ask_back"),
    "memory": Tool(
        "chat",
        always_on="everywhere",
        handler="notes:change",
        retold=_schema(
            "Add, replace or remove a note that is worth keeping for later turns. Notes belong to this chat "
            "alone, and all its members can read them.",
            ["action"],
            action={"type": "string", "enum": ["add", "replace", "remove"]},
            content=_text("The note, written to make sense by itself."),
            old_text=_text("To replace or remove: words that occur in exactly one note."),
        ),
    ),
    "session_search": Tool(
        "chat",
        harmless=True,
        always_on="everywhere",
        handler="search:search",
        retold=_schema(
            "Search your notes and past answers in this chat. Gives the best five, and five messages. "
            "For more messages, use read_history.",
            [],
            query=_text("Words to look for. Without it, the latest are given."),
        ),
    ),
    "read_history": Tool(
        "chat",
        harmless=True,
        always_on="everywhere",
        handler="history:read_history",
        schema=_schema(
            "Search or page through this chat's earlier messages. With a query: best first, each with its "
            "neighbours. Without: oldest first. Gives up to 20,000 characters, and `next` if there is more.",
            [],
            query=_text(
                "Words that the messages or their documents would use. If it finds nothing, try others."
            ),
            since=_text("ISO 8601, in the chat's time zone unless it has an offset."),
            until=_text("Likewise. A date alone includes that day."),
            thread=_text("A thread's id, which is that of its first message."),
            author=_text("A name or an id."),
            cursor=_text("`next` from the previous result. It needs no other argument."),
        ),
    ),
    "open_attachment": Tool(
        "chat",
        harmless=True,
        always_on="everywhere",
        handler="files:open_attachment",
        schema=_schema(
            "Open a file that was posted in this chat, by its id. A document gives its text.",
            ["id"],
            id={"type": "string"},
            offset={"type": "integer", "description": "The character to continue a long document from."},
        ),
    ),
    "task_create": Tool(
        "chat",
        always_on="everywhere",
        handler="tasks:create",
        schema=_schema(
            "Make a task in this chat. A title alone, or with an assignee, is a to-do. With `due` or "
            "`repeat` it is a reminder: the title is posted then, with a ping. With `instructions` it is "
            "work that you do in the background, now or when due, and whose result is posted here. "
            "Tell the asker the due time that the result spells out.",
            ["title"],
            title=_text("What to do or to be reminded of, in a line."),
            due=_DUE,
            repeat=_text(
                "Such as `daily`, `weekdays 9:00`, `every Friday 9am`, `monthly`, `every 2h`, or cron."
            ),
            assignee=_ASSIGNEE,
            instructions=_text(
                "Only for work of your own. Complete in itself: you will not see this exchange."
            ),
        ),
    ),
    "task_list": Tool(
        "chat",
        harmless=True,
        always_on="everywhere",
        handler="tasks:listing",
        schema=_schema("List this chat's tasks; by default the open ones.", [], status=_STATUS),
    ),
    "task_update": Tool(
        "chat",
        always_on="everywhere",
        handler="tasks:update",
        schema=_schema(
            "Change a task. Only its requester, its assignee and admins may.",
            ["id"],
            id={"type": "string"},
            status=_STATUS,
            due=_DUE,
            assignee=_ASSIGNEE,
            note=_text("Replaces its note."),
        ),
    ),
    # Neither can name a project. The operator is warned of `memory: tam` itself.
    "tam_recall": Tool(
        "chat",
        harmless=True,
        always_on="with_shared_memory",
        handler="search:search_shared",
        schema=_schema(
            "Search long-term memory for earlier conversations, facts and decisions.",
            ["query"],
            query={"type": "string"},
            limit={"type": "integer", "description": "How many to return, from 1 to 20."},
        ),
    ),
    "tam_save": Tool(
        "chat",
        always_on="with_shared_memory",
        handler="notes:save",
        schema=_schema(
            "Keep a fact or a decision in long-term memory, written to make sense by itself.",
            ["content"],
            content={"type": "string"},
            type={
                "type": "string",
                "enum": list(MEMORY_TYPES),
                "description": "A fact, the default, fades soonest. Decisions and conventions last.",
            },
        ),
    ),
    # Files
    "read_file": Tool("chat", {"path": Argument.FILE}, reads_attachments=True),
    "write_file": Tool("chat", {"path": Argument.EDITED}, writes=True),
    "patch": Tool("chat", {"path": Argument.EDITED, "patch": Argument.PATCH}, writes=True),
    "search_files": Tool(
        "chat",
        {"path": Argument.FOLDER, "pattern": Argument.PATTERN, "file_glob": Argument.PATTERN},
        workdir="path",
    ),
    # The web and media
    "web_search": Tool("chat"),
    "web_extract": Tool("chat"),
    "x_search": Tool("chat"),
    "vision_analyze": Tool("chat", {"image_url": Argument.SOURCE}),
    "video_analyze": Tool("chat", {"video_url": Argument.SOURCE}),
    "image_generate": Tool("chat", _IMAGES),
    "video_generate": Tool("chat", _IMAGES),
    "xai_video_edit": Tool("chat", {"video_url": Argument.SOURCE}),
    "xai_video_extend": Tool("chat", {"video_url": Argument.SOURCE}),
    "text_to_speech": Tool("chat", {"output_path": Argument.FILE}, writes=True),
    # The agent's own work. A subagent's calls pass the same gate.
    "todo": Tool("chat"),
    "todo_list": Tool("chat"),
    "delegate_task": Tool("chat", {"images": Argument.SOURCE, "output_schema": Argument.SCHEMA}),
    "skills_list": Tool("chat"),
    "skill_view": Tool("chat", {"file_path": Argument.IN_SKILL}),
    # Unless they run in a sandbox, these open the seal, whatever their arguments look like.
    "terminal": Tool(
        "shell",
        workdir="workdir",
        sandboxed=_schema(
            f"Run a shell command {_IN_SANDBOX}",
            ["command"],
            command={"type": "string"},
            workdir=_text("A folder within the chat's."),
            timeout={"type": "integer", "description": "Seconds, if less than the sandbox's own limit."},
            background={
                "type": "boolean",
                "description": "Go on at once. It is stopped when this turn ends.",
            },
        ),
    ),
    "execute_code": Tool(
        "shell",
        sandboxed=_schema(
            f"Run a Python script, and get what it prints, {_IN_SANDBOX} It cannot call your other tools: "
            "there is no hermes_tools.",
            ["code"],
            code={"type": "string"},
        ),
    ),
    "skill_manage": Tool("beyond", {"file_path": Argument.IN_SKILL}),
    **dict.fromkeys(("process", "process_manage"), _PROCESS),
    **dict.fromkeys(("cronjob", "cronjob_manage"), Tool("beyond")),
    **dict.fromkeys(("send_message", "kanban_create", "computer_use"), Tool("beyond")),
    **dict.fromkeys(("browser_exec", "browser_cdp"), Tool("beyond")),
}
ALWAYS_ON = frozenset(name for name, tool in TOOLS.items() if tool.always_on == "everywhere")
SHARED_MEMORY_TOOLS = frozenset(
    name for name, tool in TOOLS.items() if tool.always_on == "with_shared_memory"
)
SCHEMAS: dict[str, Mapping[str, Any]] = {
    name: {"name": name, **tool.schema} for name, tool in TOOLS.items() if tool.schema
}
TASK_TOOLS = frozenset(name for name, tool in TOOLS.items() if (tool.handler or "").startswith("tasks:"))
# Of no use outside an enabled chat, and hidden there.
CHAT_TOOLS = frozenset(SCHEMAS) - SHARED_MEMORY_TOOLS


def named(name: str) -> Tool:
    return TOOLS.get(name, _UNKNOWN)


def retold(has_sandbox: bool, profile_memory: bool) -> dict[str, Mapping[str, Any]]:
    """The schemas of Hermes's tools that we answer in such a chat."""
    schemas = {name: (has_sandbox and tool.sandboxed) or tool.retold for name, tool in TOOLS.items()}
    return {
        name: schema
        for name, schema in schemas.items()
        if schema and not (name == "memory" and profile_memory)
    }


def memory_type(arguments: Mapping[str, Any]) -> str:
    """Of a `tam_save` call. Raises `ValueError` with words for the model."""
    if (written := str(arguments.get("type") or "fact").strip().lower()) not in MEMORY_TYPES:
        raise ValueError(f"type must be one of {', '.join(MEMORY_TYPES)}")
    return written


def covers(listed: Iterable[str], name: str) -> bool:
    """Whether a mandate's list, which may hold globs such as `mcp_jira_*`, names this tool."""
    return any(name == entry or fnmatchcase(name, _as_hermes_spells(entry, name)) for entry in listed)


def _as_hermes_spells(entry: str, name: str) -> str:
    """It names the tool `search` of the MCP server `jira` as `mcp__jira__search`."""
    server = name.removeprefix("mcp__").partition("__")[0]
    short = f"mcp_{server}_"
    return (
        f"mcp__{server}__{entry.removeprefix(short)}"
        if name.startswith("mcp__") and entry.startswith(short)
        else entry
    )


def matching(listed: Collection[str]) -> set[str]:
    """The entries, and the tools known to us that their globs take in."""
    return {*listed, *(name for name in TOOLS if name not in ALWAYS_ON and covers(listed, name))}


def opens_the_seal(name: str, remote_tools: Collection[str], has_sandbox: bool = False) -> bool:
    """Whether granting it may reach other chats.

    Under `remote_tools` the operator vouches for a tool that we do not know, and lifts the gate's checks
    from one that we do.
    """
    tool, remote = named(name), covers(remote_tools, name)
    if has_sandbox and tool.sandboxed:
        return False
    if tool.reach == "unknown":
        return not remote
    return tool.reach != "chat" or (remote and bool(tool.arguments))
