"""Handing a permitted call to whoever answers it: its record's handler, or the service that offers it."""

from dataclasses import replace
from pkgutil import resolve_name

from pydantic import ValidationError

from ...platforms.port import Connector, OffersTools, Operation, Unavailable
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
            here = call.turn.question.target if operation.tool in call.chat.service_tools else None
            return await service.call_tool(operation, here, call.chat.workspace)
    except ValidationError as error:
        return failure("; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()))
    except (Mistake, Unavailable) as mistake:
        return failure(str(mistake))
    return None
