"""The tools that we add to Hermes. The conversation answers them; see actors/tools/own_tools.py."""

OPEN_ATTACHMENT = {
    "name": "open_attachment",
    "description": "Open a file that was posted in this chat, by its id. A document gives its text.",
    "parameters": {
        "type": "object",
        "properties": {
            "id": {"type": "string"},
            "offset": {"type": "integer", "description": "The character to continue a long document from."},
        },
        "required": ["id"],
    },
}

# Of no use outside an enabled conversation, and hidden there.
CONVERSATION_TOOLS = frozenset({"open_attachment"})
