"""A tool is one record."""

from inspect import iscoroutinefunction
from pkgutil import resolve_name

from hermes_troupe.actors.model import tools


def test_every_handler_exists_and_every_tool_of_ours_has_one():
    handlers = {name: tool.handler for name, tool in tools.TOOLS.items() if tool.handler}
    assert handlers.keys() >= {*tools.SCHEMAS, *tools.ALWAYS_ON, "open_attachment"}
    assert all(
        iscoroutinefunction(resolve_name(f"hermes_troupe.actors.tools.{each}")) for each in handlers.values()
    )
