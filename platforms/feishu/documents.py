"""Reading a linked document. The app may see more than the asker, so the asker's right is checked first."""

import re
from contextlib import suppress

from ..port import Person, Unavailable
from .api import NO_PERMISSION, Api, ApiError

_LINK = re.compile(
    r"https://[\w.-]+\.(?:feishu\.cn|larksuite\.com|larkoffice\.com)"
    r"/(docx|wiki|docs|sheets|base|slides)/([A-Za-z0-9]+)"
)
_OPEN_TO_ANYONE = ("anyone_readable", "anyone_editable")
_OPEN_TO_TENANT = ("tenant_readable", "tenant_editable")


def is_document(url: str) -> bool:
    return bool(_LINK.match(url))


async def read(api: Api, url: str, chat: str, asker: Person) -> str:
    link = _LINK.match(url)
    assert link, "only what `is_document` comes here"
    linked_kind, linked_token = kind, token = link.groups()
    try:
        if kind == "wiki":
            node = (await api.get("/open-apis/wiki/v2/spaces/get_node", token=token))["node"]
            kind, token = node["obj_type"], node["obj_token"]
        if kind != "docx":
            raise Unavailable(
                "only documents are read, and not sheets, tables or slides; attach it as a file"
            )
        if not await _may_see(api, linked_kind, linked_token, chat, asker):
            raise Unavailable("it is not shared with the asker by name, with this chat, or by its link")
        return str((await api.get(f"/open-apis/docx/v1/documents/{token}/raw_content"))["content"])
    except ApiError as error:
        if error.code in NO_PERMISSION:
            raise
        raise Unavailable(f"it is gone, or not shared with this bot ({error})") from None


async def _may_see(api: Api, kind: str, token: str, chat: str, asker: Person) -> bool:
    """A right through a department or another group is not found, and so counts as none."""
    permissions = f"/open-apis/drive/v1/permissions/{token}"
    with suppress(ApiError):
        shared = (await api.get(f"{permissions}/public", type=kind))["permission_public"]["link_share_entity"]
        if shared in _OPEN_TO_ANYONE or (shared in _OPEN_TO_TENANT and asker.kind == "member"):
            return True
    members = (await api.get(f"{permissions}/members", type=kind)).get("items") or ()
    return any(member.get("member_id") in (chat, *asker.ids) for member in members)
