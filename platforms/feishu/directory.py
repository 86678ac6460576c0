"""Looking people up through lark-oapi. Its import takes seconds and 130 MB, so no gateway asks for it."""

import json
from importlib import import_module

import trio

from ..port import Unavailable
from .api import NO_PERMISSION, Api, ApiError


async def find_by_email(api: Api, email: str) -> str:
    """The person's open_id. Our client sends the request, since the SDK's would block Trio for its token."""
    try:
        lark = await trio.to_thread.run_sync(import_module, "lark_oapi")
    except ImportError:
        raise Unavailable("that needs the extra: pip install 'hermes-troupe[feishu]'") from None
    contact = lark.contact.v3
    body = contact.BatchGetIdUserRequestBody.builder().emails([email]).build()
    request = contact.BatchGetIdUserRequest.builder().user_id_type("open_id").request_body(body).build()
    try:
        answer = await api.call(
            request.http_method.name,
            request.uri,
            params=request.queries,
            body=json.loads(lark.JSON.marshal(request.body)),
        )
    except ApiError as error:
        if error.code in NO_PERMISSION:
            raise Unavailable("the app lacks the scope contact:user.id:readonly") from None
        raise
    for person in contact.BatchGetIdUserResponseBody(answer).user_list or ():
        if person.user_id:
            return str(person.user_id)
    raise Unavailable("nobody whom the app can see has that address")
