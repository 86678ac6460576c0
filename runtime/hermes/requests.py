"""Rewriting a model request in each provider's shape. Pure, and it never changes its input."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

Request = dict[str, Any]
_CONVERSATION_KEYS = {
    "chat_completions": "messages",
    "anthropic_messages": "messages",
    "codex_responses": "input",
    "bedrock_converse": "messages",
}
_TEXT_KEYS = {"content", "output", "text", "toolResult"}
# Hermes puts this above the files that it inlines.
INLINED = "--- Attached Context ---"
_RULE = "═" * 46
_MEMORY_HEADER = re.compile(rf"{_RULE}\n[^\n]*\[\d+% — ([\d,]+)/[\d,]+ chars\]\n{_RULE}\n")
# Hermes would greet whoever speaks first as its new owner, and offer to build their profile.
_FIRST_CONTACT = re.compile(r"(^|\n\n)\[System note: This is the user's very first message ever\.[^\]\[]*+\]")
# Hermes's answer to a call of a tool that does not exist.
_TOOL_LIST = re.compile(r"(?<=' does not exist\. Available tools: )[\w.:, -]*+")
# Hermes's note on Slack and Discord, which would keep the model from calling read_history.
_NO_HISTORY = re.compile(r"\*\*Platform notes:\*\*[^\n]{0,200}cannot search channel history[^\n]*+")
# On Anthropic subscriptions, Hermes gives every tool this prefix.
_SUBSCRIPTION_PREFIX = "mcp__"
_LAST_STEP = "This is your last step: call no tool. Answer with what you have, and say what is left to do.\n"


class Unsealable(Exception):
    """The request is in a shape that we do not know, so the model must not be called."""


def cut_memory(text: str, titles: Iterable[str]) -> str:
    """Without Hermes's MEMORY.md and USER.md blocks. A block's header says how long it is."""
    while header := _MEMORY_HEADER.search(text):
        end = header.end() + int(header[1].replace(",", ""))
        if text[end : end + 1] not in ("", "\n"):
            raise Unsealable("a memory block does not end where its header says")
        text = text[: header.start()] + text[end:].lstrip("\n")
    if any(f"{title} [" in text for title in titles):
        raise Unsealable("a memory block is in a form that we cannot cut")
    return text


def cut_history_hint(text: str) -> str:
    return _NO_HISTORY.sub("", text)


def conversation_key(api_mode: str) -> str:
    if api_mode not in _CONVERSATION_KEYS:
        raise Unsealable(f"the request format {api_mode!r} is not supported")
    return _CONVERSATION_KEYS[api_mode]


def rewrite_system(request: Request, api_mode: str, rewrite: Callable[[str], str]) -> Request:
    fields = {
        key: _rewritten(request[key], rewrite) for key in ("system", "instructions") if request.get(key)
    }
    return _rewrite_roles(request, api_mode, ("system", "developer"), rewrite) | fields


def cut_inlined_files(request: Request, api_mode: str) -> Request:
    """Hermes also expands `@file:` in its own description of a picture, which we cannot defuse."""
    return _rewrite_roles(request, api_mode, ("user",), lambda text: text.partition(f"\n\n{INLINED}\n")[0])


def _rewrite_roles(
    request: Request, api_mode: str, roles: tuple[str, ...], rewrite: Callable[[str], str]
) -> Request:
    key = conversation_key(api_mode)
    items = [
        {**item, "content": _rewritten(item["content"], rewrite)} if item.get("role") in roles else item
        for item in request[key]
    ]
    return {**request, key: items}


def _rewritten(content: Any, rewrite: Callable[[str], str]) -> Any:
    if isinstance(content, str):
        return rewrite(content) or " "
    return [
        {**part, "text": _rewritten(part["text"], rewrite)} if "text" in part else part for part in content
    ]


def keep_tools(request: Request, keep: Callable[[str], bool]) -> Request:
    """Offer only these tools, and name no others where Hermes lists them in a tool's result.

    Tools that the provider runs itself, such as its own web search, go by their type.
    """

    def name(tool: Mapping[str, Any]) -> str:
        written = _name_of(tool)
        return written if keep(written) else written.removeprefix(_SUBSCRIPTION_PREFIX)

    def only_kept(listed: re.Match[str]) -> str:
        return ", ".join(filter(keep, listed[0].split(", "))) or "none"

    request = request | {
        key: _everywhere(request[key], lambda text: _TOOL_LIST.sub(only_kept, text))
        for key in {*_CONVERSATION_KEYS.values()} & request.keys()
    }
    if "toolConfig" in request:  # Bedrock's. Its list may end in a cache mark, which is no tool.
        config = request["toolConfig"]
        kept = [tool for tool in config["tools"] if "cachePoint" in tool or keep(name(tool))]
        others = {key: value for key, value in request.items() if key != "toolConfig"}
        return (
            {**others, "toolConfig": {**config, "tools": kept}}
            if any("toolSpec" in tool for tool in kept)
            else others
        )
    if tools := [tool for tool in request.get("tools") or () if keep(name(tool))]:
        return {**request, "tools": tools}
    return _without_tools(request)


def _name_of(tool: Mapping[str, Any]) -> str:
    return str((tool.get("function") or tool.get("toolSpec") or tool).get("name") or tool.get("type"))


def retell_tools(request: Request, schemas: Mapping[str, Mapping[str, Any]]) -> Request:
    """Give these tools another description and other parameters."""

    def retold(tool: Mapping[str, Any]) -> Mapping[str, Any]:
        if not (schema := schemas.get(_name_of(tool).removeprefix(_SUBSCRIPTION_PREFIX))):
            return tool
        description, parameters = schema["description"], schema["parameters"]
        if "toolSpec" in tool:
            spec = {"description": description, "inputSchema": {"json": parameters}}
            return {"toolSpec": {**tool["toolSpec"], **spec}}
        if "function" in tool:
            return {**tool, "function": {**tool["function"], **schema}}
        return {
            **tool,
            "description": description,
            "input_schema" if "input_schema" in tool else "parameters": parameters,
        }

    if config := request.get("toolConfig"):
        return {**request, "toolConfig": {**config, "tools": list(map(retold, config["tools"]))}}
    return {**request, "tools": list(map(retold, request["tools"]))} if request.get("tools") else request


def _everywhere(node: Any, rewrite: Callable[[str], str]) -> Any:
    """Each format keeps a tool's result under a key of its own."""
    if isinstance(node, list):
        return [_everywhere(item, rewrite) for item in node]
    if isinstance(node, dict):
        return node | {key: _everywhere(node[key], rewrite) for key in _TEXT_KEYS & node.keys()}
    return rewrite(node) if isinstance(node, str) else node


def as_last_step(request: Request, api_mode: str, marker: str) -> Request:
    """Ask for an answer now. Bedrock refuses earlier calls without a list of tools, so it is only told."""
    request = add_context(request, api_mode, marker, _LAST_STEP)
    return request if "toolConfig" in request else _without_tools(request)


def _without_tools(request: Request) -> Request:
    return {
        key: value
        for key, value in request.items()
        if key not in ("tools", "tool_choice", "parallel_tool_calls")
    }


def add_context(request: Request, api_mode: str, marker: str, context: str) -> Request:
    """Put `context` ahead of the latest user message that holds `marker`, else of the latest one."""
    key = conversation_key(api_mode)
    items = list(request[key])
    spoken = [index for index, item in enumerate(items) if item.get("role") == "user" and _text_of(item)]
    if not spoken:
        raise Unsealable("the request has no user message")
    index = ([index for index in spoken if marker in _text_of(items[index])] or spoken)[-1]
    content = items[index]["content"]
    if isinstance(content, str):
        content = _with_context(context, content)
    else:
        first = next(position for position, part in enumerate(content) if "text" in part)
        part = {**content[first], "text": _with_context(context, content[first]["text"])}
        content = [*content[:first], part, *_without_first_contact(content[first + 1 :])]
    items[index] = {**items[index], "content": content}
    return {**request, key: items}


def _with_context(context: str, text: str) -> str:
    return f"{context}\n{_FIRST_CONTACT.sub('', text)}".lstrip("\n")


def _without_first_contact(parts: Iterable[Mapping[str, Any]]) -> Iterator[Mapping[str, Any]]:
    """Beside pictures, Hermes puts its notes in a part of their own."""
    for part in parts:
        if not _FIRST_CONTACT.search(part.get("text", "")):
            yield part
        elif rest := _FIRST_CONTACT.sub("", part["text"]).strip():
            yield {**part, "text": rest}


def _text_of(item: Mapping[str, Any]) -> str:
    content = item.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
