"""Chats that are not enabled go to Hermes under its own allowlists, as with the built-in adapter."""

import asyncio
import logging
import secrets
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from gateway.platforms.base import MessageEvent, SendResult, get_document_cache_dir
from tools import approval

from ...actors.model.chat import Chat
from ...actors.model.sessions import is_sealed
from ...actors.model.wording import fenced, inline
from ...actors.outbox.revisions import Revisable
from ...platforms.port import (
    ApprovalCard,
    Command,
    Decision,
    Ended,
    Event,
    Message,
    NotStored,
    Progress,
    ShowsProgress,
    Started,
    Target,
)
from ..admin.operations import deliveries
from ..admin.operations.site import Refusal
from ..core import passing
from ..core.bridge import Stopped
from ..core.link import PlatformLink
from . import events, overrides
from .host import Host
from .roles import Adapter

log = logging.getLogger(__name__)
T = TypeVar("T")
_REMEMBERED = 2000
_APPROVAL_SECONDS = 300
# Where the answer goes, in the task and threads in which Hermes works on one message.
_ANSWERING: ContextVar[Target | None] = ContextVar("troupe_answering", default=None)


@dataclass(frozen=True)
class _Prompt:
    session_key: str
    command: str
    target: Target
    post: str


class OtherChats:
    def __init__(self, adapter: Adapter, host: Host, platform: str) -> None:
        self._adapter = adapter
        self._host = host
        self._platform = platform
        # Where answers go, by chat and message; with no message, the chat's latest.
        self._targets: OrderedDict[tuple[str, str | None], Target] = OrderedDict()
        self._drafts: OrderedDict[str, Revisable] = OrderedDict()
        self._prompts: OrderedDict[str, _Prompt] = OrderedDict()
        self._starts: OrderedDict[str, Future[None]] = OrderedDict()
        # By chat, so that one chat's download delays no other's question.
        self._in_order: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @property
    def _link(self) -> PlatformLink:
        """The present tree's. Raises `Refusal` while the platform is stopped."""
        return deliveries.link_of(self._host.tree, self._platform)

    @property
    def streams(self) -> bool:
        link = self._host.tree.links.get(self._platform)
        return bool(link and link.policy.settings.streaming and self._can_edit(_ANSWERING.get()))

    def _can_edit(self, target: Target | None) -> bool:
        return self._link.connector.capabilities.edits > 0 and not (target and target.private)

    async def is_enabled(self, chat: str) -> bool:
        link = self._host.tree.links.get(self._platform)
        return link is None or (await self._chat(chat)).enabled

    # In

    async def receive(self, event: Event) -> None:
        if isinstance(event, Decision):
            await self._decide(event)
        elif isinstance(event, Message | Command):
            async with self._in_order.setdefault(event.chat, asyncio.Lock()):
                if passed := await self._as_hermes_event(event):
                    await self._adapter.handle_message(passed)

    async def _as_hermes_event(self, event: Message | Command) -> Any:
        """None for a bare mention, which would give the model an empty message."""
        target = (await self._chat(event.chat)).target_of(event)
        _remember(self._targets, (event.chat, event.id), target)
        _remember(self._targets, (event.chat, None), target)
        link = self._link
        # Nothing is fetched or downloaded for someone whom Hermes will turn away.
        allowed = next(
            (id_ for id_ in event.author.ids if self._adapter.is_operator(id_, event.direct, event.chat)),
            None,
        )
        whole = passing.Whole(event.text, link.directory.name_of(event.author))
        if allowed and isinstance(event, Message):
            whole = await self._on_trio(passing.complete, link, event, Path(get_document_cache_dir()))
        has_files = whole.files or (isinstance(event, Message) and event.attachments)
        if not (whole.text.strip() or whole.quoted_text or has_files):
            return None
        source = self._adapter.build_source(
            chat_id=event.chat,
            chat_type="dm" if event.direct else "group",
            user_id=allowed or event.author.id,
            # Hermes names a group's sessions by this, so they carry on from its own adapter's.
            user_id_alt=next(reversed(event.author.aliases), None),
            user_name=whole.author,
            thread_id=target.thread,
            is_bot=event.author.kind == "bot",
        )
        return MessageEvent(
            text="\n\n".join(filter(None, [whole.text, *map(events.defuse, whole.contents)])),
            source=source,
            message_id=event.id,
            channel_prompt=overrides.prompt_of(self._adapter, event.chat),
            reply_to_message_id=whole.quoted_id,
            reply_to_text=whole.quoted_text and events.defuse(whole.quoted_text),
            **events.media_fields(whole.files),
        )

    def show_working(self, event: Any) -> None:
        _ANSWERING.set(self._targets.get((event.source.chat_id, event.message_id)))
        self._show(event, Started(event.text))

    def show_done(self, event: Any, outcome: str) -> None:
        # Not every text gets an edit that is marked as final: a list of tool calls never does.
        for post, draft in self._drafts.items():
            if (text := draft.withheld) and draft.target == _ANSWERING.get():
                self._host.spawn(partial(self.edit, draft.target.chat, post, text, True))
        self._show(event, Ended("done" if outcome == "success" else "failed"))

    def _show(self, event: Any, progress: Progress) -> None:
        link = self._host.tree.links.get(self._platform)
        target = self._targets.get((event.source.chat_id, event.message_id))
        source = event.source
        if (
            link
            and target
            and isinstance(link.connector, ShowsProgress)
            and self._adapter.is_operator(source.user_id, target.direct, target.chat)
        ):
            turn = str(event.message_id)
            show = partial(self._host.bridge.submit, link.connector.show, turn, target, progress)
            # In order: a quick turn would otherwise end before its start is shown, which then stays.
            if isinstance(progress, Started):
                _remember(self._starts, turn, show())
            elif start := self._starts.pop(turn, None):
                start.add_done_callback(lambda _: show())

    # Out

    async def post(
        self, chat: str, text: str, path: str | None, reply_to: str | None, metadata: dict[str, Any]
    ) -> Any:
        target = self._target(chat, reply_to, metadata)
        try:
            draft, posts = await self._on_trio(
                deliveries.queue, self._host.tree, self._platform, target, text, [Path(path)] if path else []
            )
        except (Refusal, NotStored, Stopped) as refusal:
            log.warning("%s: could not send for Hermes: %s", self._platform, refusal)
            return SendResult(success=False, error=str(refusal))
        if draft.posts:
            _remember(self._drafts, posts[0], draft)
        return SendResult(success=True, message_id=next(iter(posts), None))

    async def edit(self, chat: str, post: str, text: str, final: bool) -> Any:
        """On a refusal, Hermes sends the rest as a new message."""
        draft = self._drafts.get(post)
        if draft is None or not self._can_edit(draft.target):
            return SendResult(success=False, error="it cannot be edited")
        await self._on_trio(deliveries.revise, self._link, draft, text, final)
        return SendResult(success=True, message_id=post)

    def _target(self, chat: str, reply_to: str | None, metadata: dict[str, Any]) -> Target:
        thread = metadata.get("thread_id")
        thread = None if is_sealed(thread) else thread
        # In a thread, Hermes may name its first message in place of the question.
        if reply_to not in (None, thread) and (asked := self._targets.get((chat, reply_to))):
            return asked
        asked = None if "job_id" in metadata else _ANSWERING.get()
        if asked and (asked.chat, asked.thread) == (chat, thread):
            return asked
        # It answers nobody, but a recent message may know a way there.
        latest = self._targets.get((chat, None))
        if latest and latest.thread == thread and not latest.private:
            return Target(chat, thread, route=latest.route, direct=latest.direct)
        return Target(chat, thread)

    # Hermes's approval buttons

    async def ask_approval(
        self, chat: str, command: str, session_key: str, description: str, metadata: dict[str, Any]
    ) -> Any:
        target, prompt_id = (
            replace(self._target(chat, None, metadata), notice=True, private=False),
            secrets.token_hex(4),
        )
        why, prefix = inline(description, 300), self._adapter.typed_command_prefix
        text = (await self._chat(chat)).phrase(
            "hermes_approval", command=fenced(command), why=why, prefix=prefix
        )
        card = ApprovalCard(prompt_id, "terminal", command, (), self._link.store.now() + _APPROVAL_SECONDS)
        post = await self._on_trio(deliveries.post_whole, self._link, target, text, card)
        # Hermes answers a session's oldest prompt, so a button of an earlier one must not answer this one.
        for stale in [id_ for id_, earlier in self._prompts.items() if earlier.session_key == session_key]:
            del self._prompts[stale]
        _remember(self._prompts, prompt_id, _Prompt(session_key, command, target, post))
        return SendResult(success=True, message_id=post)

    async def _decide(self, decision: Decision) -> None:
        chat = await self._chat(decision.chat)
        notify = partial(self._on_trio, deliveries.notify, self._link, chat.target_of(decision))
        asked = self._prompts.get(decision.approval)
        if asked is None or asked.target.chat != decision.chat:
            await notify(chat.phrase("hermes_approval_over"))
            return
        if not any(
            self._adapter.is_operator(id_, asked.target.direct, decision.chat) for id_ in decision.author.ids
        ):
            await notify(chat.phrase("not_approver", id=decision.approval))
            return
        del self._prompts[decision.approval]
        resolved = approval.resolve_gateway_approval(
            asked.session_key, "once" if decision.approved else "deny"
        )
        verdict = "approval_was_approved" if decision.approved else "approval_was_denied"
        text = chat.phrase(
            verdict if resolved else "hermes_approval_over",
            id=decision.approval,
            tool=inline(asked.command),
            who=inline(chat.name_of(decision.author)),
        )
        replaces = asked.post if chat.capabilities.edits else None
        await self._on_trio(deliveries.post_whole, self._link, asked.target, text, None, replaces)

    async def _chat(self, external_id: str) -> Chat:
        return await self._on_trio(deliveries.chat_of, self._link, external_id)

    async def _on_trio(self, function: Callable[..., Awaitable[T]], *args: object) -> T:
        return await asyncio.wrap_future(self._host.bridge.submit(function, *args))


def _remember(cache: "OrderedDict[Any, T]", key: object, value: T) -> None:
    cache[key] = value
    cache.move_to_end(key)
    if len(cache) > _REMEMBERED:
        cache.popitem(last=False)
