"""Posting, editing and uploading, and finding out afterwards whether a post arrived."""

import json
from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import httpx
import trio

from ..kit import http, pings
from ..port import (
    File,
    Link,
    NeedsOperator,
    NotSent,
    NotStored,
    Outage,
    Outcome,
    Person,
    Post,
    Refused,
    Sent,
    Unknown,
)
from . import render, streams, wire
from .api import FAILURES, Api, ApiError
from .pace import Pace
from .rules import BuiltinRules
from .text import gist
from .workspaces import Workspace, Workspaces

# A post that is not in the history this long after it was sent did not arrive.
SETTLE_SECONDS = 10.0
CLOCK_SKEW = 300.0
KEEP_UPLOAD_IDS = 7 * 86400.0


@dataclass(frozen=True, slots=True)
class _Place:
    workspace: Workspace
    chat: str
    thread: str | None
    # A mention of the asker, where nothing else ties an answer to its question.
    greeting: str


class Sender:
    def __init__(self, workspaces: Workspaces, link: Link, rules: BuiltinRules) -> None:
        self._workspaces = workspaces
        self._link = link
        self._rules = rules
        self._paces: defaultdict[str, Pace] = defaultdict(lambda: Pace(interval=1, burst=10))
        # By chat, when an attempt last ended in doubt. It may be a post's second attempt, or a slow one.
        self._doubted_at: dict[str, float] = {}
        self._streams = streams.Streams()

    async def send(self, post: Post) -> Outcome:
        outcome = await self._send(post)
        if isinstance(outcome, Unknown):
            self._doubted_at[post.target.chat] = self._link.now()
        return outcome

    async def _send(self, post: Post) -> Outcome:
        try:
            place = await self._locate(post)
            if post.target.private and not post.file:
                return await self._whisper(post, place)
            await self._paces[place.chat].wait()
            if post.replaces:
                return await self._update(post, place)
            if place.thread:
                await self._rules.join_thread(place.chat, place.thread)
            return await (self._upload(post, post.file, place) if post.file else self._post(post, place))
        except ApiError as error:
            return Refused(str(error))
        except Outage as outage:
            return NotSent(str(outage), outage.retry_after)
        except NeedsOperator as error:
            self._workspaces.doubt_tokens()
            return NotSent(str(error), retry_after=60)
        except NotStored as error:
            return NotSent(str(error), retry_after=60)

    async def reconcile(self, post: Post, first_tried_at: float) -> Outcome:
        if post.replaces:
            return NotSent("an edit is safe to repeat")
        if post.target.private and not post.file:
            return Unknown("Slack keeps no record of private answers")
        upload = (await self._link.load(_upload_key(post))).get(_upload_key(post))
        if post.file and not upload:
            return NotSent("the upload never finished")
        settles_at = max(first_tried_at, self._doubted_at.get(post.target.chat, 0)) + SETTLE_SECONDS
        try:
            place = await self._locate(post)
            found = await self._find(post, place, upload, first_tried_at)
            if not found and (early := settles_at - self._link.now()) > 0:
                await trio.sleep(min(early, SETTLE_SECONDS))
                found = await self._find(post, place, upload, first_tried_at)
        except FAILURES as error:
            if isinstance(error, ApiError) and error.code == "thread_not_found":
                return Refused("its thread has been deleted")
            return Unknown(f"cannot read the history: {error}")
        if found:
            return found
        # Slack shares a file only after scanning it, which takes as long as it takes.
        return Unknown("the file is not in the chat yet") if upload else NotSent("not in the chat's history")

    async def _locate(self, post: Post) -> _Place:
        target, person = post.target, post.target.person
        if person and (not target.chat or (target.private and post.file)):
            workspace = await self._workspaces.of_person(person.id)
            opened = await workspace.api.call("conversations.open", users=person.id)
            return _Place(workspace, opened["channel"]["id"], None, "")
        thread = self._rules.thread_for(target)
        # Only a slash command has a route, and it leaves no message to answer under.
        is_attached = (
            (target.reply_to in (None, thread) and not target.route) or target.direct or target.private
        )
        # Mentioning a bot would ask it a question.
        greeting = f"<@{person.id}> " if person and person.kind != "bot" and not is_attached else ""
        return _Place(await self._workspaces.of_chat(target.chat), target.chat, thread, greeting)

    async def _post(self, post: Post, place: _Place) -> Outcome:
        if streamed := await self._streams.start(post, place.workspace, place.thread):
            return streamed
        args = {"channel": place.chat, "thread_ts": place.thread, **await _content(post, place)}
        # Slack's crawler would fetch any address that the model was talked into writing.
        args |= {"unfurl_links": False, "unfurl_media": False}
        if place.thread and self._rules.reply_broadcast:
            args["reply_broadcast"] = True
        args["metadata"] = {"event_type": wire.POST_EVENT, "event_payload": {"post": post.id}}
        while True:
            try:
                answer = await place.workspace.api.attempt("chat.postMessage", **args)
            except ApiError as error:
                # The text says everything, so it goes out without an extra that Slack refuses.
                refused = [extra for extra in ("metadata", "blocks") if extra in error.code and extra in args]
                if not refused:
                    raise
                del args[refused[0]]
            else:
                return Sent(answer["ts"]) if isinstance(answer, dict) else answer

    async def _update(self, post: Post, place: _Place) -> Outcome:
        workspace, ts = place.workspace, str(post.replaces)
        if streamed := await self._streams.go_on(post, workspace, ts):
            return streamed
        args = {"channel": place.chat, "ts": ts, "blocks": [], **await _content(post, place)}
        try:
            answer = await workspace.api.attempt("chat.update", **args)
        except ApiError as error:
            if error.code != "streaming_state_conflict":
                raise
            await streams.stop(workspace, place.chat, ts)  # It was begun before a restart.
            answer = await workspace.api.attempt("chat.update", **args)
        return Sent(answer["ts"]) if isinstance(answer, dict) else answer

    async def _whisper(self, post: Post, place: _Place) -> Outcome:
        """A command's own address works where the bot is no member, but only five times in 30 minutes."""
        api, target, content = place.workspace.api, post.target, await _content(post, place)
        if target.route:
            body = {**content, "response_type": "ephemeral", "replace_original": False}
            response = await http.attempt(
                api.client, api.client.build_request("POST", target.route, json=body)
            )
            if not isinstance(response, httpx.Response):
                return response
            if response.is_success:
                return Sent(post.id)
        if not target.person:
            return Refused("a private answer needs a person")
        args = {"channel": place.chat, "user": target.person.id, "thread_ts": target.thread, **content}
        answer = await api.attempt("chat.postEphemeral", **args)
        return Sent(answer["message_ts"]) if isinstance(answer, dict) else answer

    async def _upload(self, post: Post, file: File, place: _Place) -> Outcome:
        """Only the last step shows anything, so the others are safe to repeat."""
        api = place.workspace.api
        slot = await api.call("files.getUploadURLExternal", filename=file.name, length=file.size)
        await _transfer(api, slot["upload_url"], file)
        await self._link.save({_upload_key(post): slot["file_id"]}, KEEP_UPLOAD_IDS)
        answer = await api.attempt(
            "files.completeUploadExternal",
            files=[{"id": slot["file_id"], "title": file.name}],
            channel_id=place.chat,
            thread_ts=place.thread,
            # A comment takes no `parse` argument, so bare mentions are broken up as well.
            initial_comment=render.without_bare_mentions(render.mrkdwn(post.text)) or None,
        )
        return Sent(slot["file_id"]) if isinstance(answer, dict) else answer

    async def _find(
        self, post: Post, place: _Place, upload: str | None, since: float
    ) -> Sent | Unknown | None:
        method = "conversations.replies" if place.thread else "conversations.history"
        args = {"channel": place.chat, "ts": place.thread, "oldest": f"{since - CLOCK_SKEW:.6f}"}
        items = await place.workspace.api.items(method, "messages", include_all_metadata=True, **args)
        words, doubt = gist(_text(post, place)), None
        for item in (item for item in items if wire.is_ours(item, place.workspace.us)):
            if upload:
                is_it = any(file["id"] == upload for file in item.get("files", ()))
            elif marked := wire.post_id(item):
                is_it = marked == post.id
            else:
                is_it = not item.get("files") and gist(item.get("text", "")) == words
                if is_it and float(item["ts"]) <= since - 2:
                    # An earlier post, or this one by a clock that is behind ours.
                    is_it, doubt = False, Unknown("a post with the same text is dated before this one")
            if is_it:
                return Sent(item["ts"])
        return doubt


def _text(post: Post, place: _Place) -> str:
    return place.greeting + pings.render(post, render.mrkdwn, _mention)


def _mention(person: Person) -> str:
    """An approver's id is as the operator typed it."""
    return f"<@{person.id}>" if person.id.isalnum() else ""


async def _content(post: Post, place: _Place) -> dict[str, Any]:
    content: dict[str, Any] = {"text": _text(post, place), "parse": "none"}
    if post.card:
        cards = await trio.to_thread.run_sync(import_module, ".cards", __package__)
        marked, fill = pings.mark(post)
        blocks = json.dumps(cards.card_blocks(marked, post.card, place.greeting))
        content["blocks"] = json.loads(fill(blocks, _mention))
    return content


async def _transfer(api: Api, url: str, file: File) -> None:
    async with await trio.open_file(file.path, "rb") as source:

        async def chunks() -> AsyncGenerator[bytes, None]:
            while chunk := await source.read(4 * http.CHUNK_BYTES):
                yield chunk

        headers = {"content-length": str(file.size), "content-type": "application/octet-stream"}
        async with aclosing(chunks()) as body:
            request = api.client.build_request("POST", url, content=body, headers=headers)
            response = await http.read(api.client, request, http.TRANSFER_DEADLINE)
    if not response.is_success:
        raise ApiError("upload", f"HTTP {response.status_code}")


def _upload_key(post: Post) -> str:
    return f"upload:{post.id}"
