"""Comparing the app as it is with what the config needs: for doctor, and once in each gateway."""

from collections.abc import Collection, Mapping
from contextlib import suppress

from ..port import Finding, Link, NotStored, Outage
from . import scopes, wire
from .api import FAILURES, Api, ApiError, path

MAX_CHATS = 40

_TOLD = "told:upgrade"
_HOW = "Add it under Permissions & Scopes in the developer console, and publish a new version."


class ScopeCheck:
    def __init__(self, api: Api, link: Link, hears_bots: bool = False) -> None:
        self._hears_bots = hears_bots
        self._for_documents: dict[str, str] = {}
        self._api = api
        self._link = link
        self._done = False

    async def findings(self) -> list[Finding]:
        try:
            missing, upgrades = await self._compare()
        except FAILURES as error:
            return [Finding("warning", f"The app's scopes are unknown: {error}")]
        return [
            Finding("error" if scope in missing else "warning", f"The app lacks {scope}, for {purpose}", _HOW)
            for scope, purpose in (missing | upgrades).items()
        ] or [Finding("ok", f"The app has every scope that it needs{self._about_documents()}")]

    def _about_documents(self) -> str:
        lacking = ", ".join(self._for_documents)
        return lacking and f". To read linked documents, it would also need {lacking}"

    async def report_once(self) -> None:
        """Status shows what is lacking. Admins hear of a mismatch at each start, of an upgrade only once."""
        if self._done:
            return
        try:
            missing, upgrades = await self._compare()
        except FAILURES as error:
            self._done = isinstance(error, ApiError)
            self._link.warn("feishu_scopes", f"scopes unknown: the check failed ({error})")
            return
        lacking = missing | upgrades
        verdict = "scope mismatch" if missing else "scope upgrade available"
        self._link.warn(
            "feishu_scopes", f"{verdict}: the app lacks {', '.join(lacking)}" if lacking else None
        )
        deaf = f"only mentions arrive from groups, for want of {scopes.HEARS_GROUPS}"
        self._link.warn("feishu_only_mentions", deaf if scopes.HEARS_GROUPS in lacking else None)
        with suppress(NotStored):
            if missing or upgrades.keys() - set((await self._link.load(_TOLD)).get(_TOLD, ())):
                await self._link.tell_admins(_notice(missing, upgrades))
            await self._link.save({_TOLD: list(upgrades)})
            self._done = True

    async def _compare(self) -> tuple[dict[str, str], dict[str, str]]:
        """The scopes whose lack breaks something, and those that would add something."""
        answer = await self._api.get("/open-apis/application/v6/scopes")
        try:
            granted = {
                scope["scope_name"]
                for scope in answer["scopes"]
                if scope["grant_status"] == 1 and scope.get("scope_type") != "user"
            }
        except wire.MALFORMED:
            raise Outage("Feishu's list of scopes is malformed") from None
        self._for_documents = scopes.lacking(scopes.DOCUMENT_SCOPES, granted)
        needed = scopes.REQUIRED_SCOPES | (scopes.BOT_SCOPES if self._hears_bots else {})
        if not await self._link.enabled_chats():
            del needed[scopes.HEARS_GROUPS]
        return scopes.lacking(needed, granted), scopes.lacking(scopes.OPTIONAL_SCOPES, granted)


async def memberships(api: Api, chats: Collection[str]) -> list[Finding]:
    fix = "Add the bot in the group's settings. enabled_chats takes ids, such as oc_1a2b, and not names."
    findings = []
    for chat in list(chats)[:MAX_CHATS]:
        try:
            is_in = chat.startswith("oc_") and await _is_in(api, chat)
        except FAILURES as error:
            findings.append(Finding("warning", f"Cannot tell whether the bot is in {chat}: {error}"))
            continue
        if not is_in:
            findings.append(Finding("error", f"The bot is not in the enabled chat {chat}", fix))
    return findings


async def _is_in(api: Api, chat: str) -> bool:
    return bool((await api.get(path("chats/{}/members/is_in_chat", chat))).get("is_in_chat"))


def _notice(missing: Mapping[str, str], upgrades: Mapping[str, str]) -> str:
    sections = {
        "This app lacks scopes that it needs. 本应用缺少必需的权限：": missing,
        "These scopes would let it do more. 开通以下权限可启用更多功能：": upgrades,
    }
    paragraphs = [
        "\n".join([title, *(f"- `{scope}`: {purpose}" for scope, purpose in found.items())])
        for title, found in sections.items()
        if found
    ]
    how = "Add them in the developer console, and publish a new version. 请在开发者后台开通，并发布新版本。"
    return "\n\n".join([*paragraphs, how])
