"""Handing a permitted call to whoever answers it: its record's handler, or the service that offers it."""

from dataclasses import replace
from pkgutil import resolve_name

from pydantic import ValidationError

from ...platforms.port import Connector, OffersTools, Operation, Unavailable, Visitor
from ..model import tools
from ..model.agent import failure
from .call import Mistake, ToolCall


async def answer(operation: Operation, call: ToolCall, service: Connector | None) -> str | None:
    """JSON, or None for a tool that is the agent's to run."""
    try:
        if handler := tools.named(operation.tool).handler:
            result: str | None = await resolve_name(f"{__package__}.{handler}")(
                replace(call, arguments=operation.arguments)
            )
            return result
        if isinstance(service, OffersTools):
            chat, question = call.chat, call.turn.question
            if operation.tool in chat.service_tools:
                return await service.call_tool(operation, question.target, chat.workspace)
            asker = question.message.author
            name = f"{chat.name_of(asker)} ({asker.id} in {chat})"
            visitor = Visitor(name, question.target, chat.settings.workrooms)
            return await service.call_tool(replace(operation, visitor=visitor), None, chat.workspace)
    except ValidationError as error:
        return failure("; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()))
    except (Mistake, Unavailable) as mistake:
        return failure(str(mistake))
    return None
