"""Slack's streamed messages. A stream can only grow, so any other change ends it and is an ordinary edit."""

from contextlib import suppress

from ..port import NotSent, Post, Sent, Unknown
from .api import ApiError
from .render import escape, without_bare_mentions
from .workspaces import Workspace


class Streams:
    """Each call gives None where the post has to go the ordinary way."""

    def __init__(self) -> None:
        # By message, what it shows so far.
        self._shown: dict[str, str] = {}

    async def start(
        self, post: Post, workspace: Workspace, thread: str | None
    ) -> Sent | NotSent | Unknown | None:
        person = post.target.person
        if not (post.live == "text" and thread and person):
            return None
        recipient = {"recipient_user_id": person.id, "recipient_team_id": workspace.us.team}
        with suppress(ApiError):  # Not every app and workspace has streams.
            answer = await workspace.api.attempt(
                "chat.startStream",
                channel=post.target.chat,
                thread_ts=thread,
                markdown_text=_inert(post.text),
                unfurl_links=False,
                unfurl_media=False,
                **recipient,
            )
            if not isinstance(answer, dict):
                return answer
            self._shown[answer["ts"]] = _inert(post.text)
            return Sent(answer["ts"])
        return None

    async def go_on(self, post: Post, workspace: Workspace, ts: str) -> Sent | None:
        if (shown := self._shown.pop(ts, None)) is None:
            return None
        if post.live and (text := _inert(post.text)).startswith(shown):
            with suppress(ApiError):
                args = {"channel": post.target.chat, "ts": ts, "markdown_text": text.removeprefix(shown)}
                if isinstance(await workspace.api.attempt("chat.appendStream", **args), dict):
                    self._shown[ts] = text
                    return Sent(ts)
        await stop(workspace, post.target.chat, ts)
        return None


async def stop(workspace: Workspace, chat: str, ts: str) -> None:
    with suppress(ApiError):  # It has ended already.
        await workspace.api.call("chat.stopStream", channel=chat, ts=ts)


def _inert(text: str) -> str:
    """Slack reads this as Markdown, in which an image would be fetched."""
    return without_bare_mentions(escape(text)).replace("![", "!\u200b[")
