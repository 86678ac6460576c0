"""TAM's two tools, the same inside and outside enabled chats. Neither can name a project."""

from ...actors.model.tools import SCHEMAS, SHARED_MEMORY_TOOLS
from ..core import blocks
from ..tam.stub import NAME

TOOLS = [SCHEMAS[name] for name in sorted(SHARED_MEMORY_TOOLS)]


def unanswered() -> frozenset[str]:
    """The names to hide outside enabled chats: there, only the provider can answer them."""
    from hermes_cli.config import load_config_readonly

    is_provided = blocks.section(load_config_readonly(), "memory").get("provider") == NAME
    return frozenset() if is_provided else SHARED_MEMORY_TOOLS
