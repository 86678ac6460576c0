"""TAM's two tools, the same inside and outside enabled chats. Neither can name a project."""

from ..core import blocks
from ..tam.stub import NAME

RECALL = {
    "name": "tam_recall",
    "description": "Search long-term memory for earlier conversations, facts and decisions.",
    "parameters": {
        "type": "object",
        "properties": {
            "query": {"type": "string"},
            "limit": {"type": "integer", "description": "How many to return, from 1 to 20."},
        },
        "required": ["query"],
    },
}
SAVE = {
    "name": "tam_save",
    "description": "Keep a fact or a decision in long-term memory, written to make sense by itself.",
    "parameters": {"type": "object", "properties": {"content": {"type": "string"}}, "required": ["content"]},
}
TOOLS = (RECALL, SAVE)


def unanswered() -> frozenset[str]:
    """The names to hide outside enabled chats: there, only the provider can answer them."""
    from hermes_cli.config import load_config_readonly

    is_provided = blocks.section(load_config_readonly(), "memory").get("provider") == NAME
    return frozenset(() if is_provided else (str(tool["name"]) for tool in TOOLS))
