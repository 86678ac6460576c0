"""One chat of a simulator, as the demo's page sees it and takes part in it."""

import base64
import binascii
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import filetype

from ....platforms.registry import MANIFESTS
from ....platforms.simulators.base import Posted, Simulator, Upload
from ...admin.operations.site import Refusal
from . import late_mention, tour

MAX_IMAGES = 4
MAX_IMAGE_BYTES = 5 * 2**20
MAX_BODY_BYTES = 2 * MAX_IMAGES * MAX_IMAGE_BYTES
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


@dataclass(frozen=True)
class _Said:
    id: str
    name: str
    text: str
    mention: bool
    images: tuple[Upload, ...]
    when: str = ""


class Chat:
    def __init__(self, sim: Simulator, chat: str, label: str, steps: Sequence[tour.Step]) -> None:
        self._steps = steps
        self._sim = sim
        self._chat = chat
        self._label = label
        # A string is a note from the demo itself.
        self._lines: list[_Said | Posted | str] = [
            _Said("", *line, False, (), "last week") for line in tour.LAST_WEEK
        ]
        self._posts_seen = 0
        self._is_cut = False

    async def transcript(self) -> dict[str, Any]:
        self._catch_up()
        return {
            "label": self._label,
            "key": f"{self._sim.platform}/{self._chat}",
            "people": list(self._sim.people),
            "takes_images": "files_in" in self._sim.features,
            "steps": [{"label": step.label, "view": step.view} for step in self._steps],
            "cut": self._is_cut,
            "connected": bool(self._sim.connections),
            "lines": [self._described(line) for line in self._lines],
        }

    async def picture(self, line: int, index: int) -> str:
        """As a data URL, since an image's own request could not carry the token."""
        if not 0 <= index < len(images := _images(self._line(line))):
            raise Refusal("there is no such image")
        return f"data:{images[index].mime};base64,{base64.b64encode(images[index].data).decode()}"

    async def say(self, name: str, text: str, mention: bool, images: list[dict[str, str]]) -> None:
        if len(images) > MAX_IMAGES:
            raise Refusal(f"a message takes {MAX_IMAGES} images at most")
        if not (text.strip() or images or mention):
            raise Refusal("the message is empty")
        self._post(name, text, mention, tuple(map(_upload, images)))

    async def take_step(self, number: int) -> None:
        if not 0 <= number < len(self._steps):
            raise Refusal("there is no such step")
        if (step := self._steps[number]).question:
            self._post(step.name, step.question, True, step.files)
        else:
            for screenshot in late_mention.SCREENSHOTS:
                self._post("Ada", "", images=(screenshot,))
            for name, text in (("Ada", late_mention.NOTE), *late_mention.TALK):
                self._post(name, text)
        self._lines += [step.note] if step.note else []

    async def click(self, name: str, line: int, button: str) -> None:
        post = self._line(line)
        if not (isinstance(post, Posted) and button in post.buttons):
            raise Refusal("that button is gone")
        if not self._sim.connections:
            raise Refusal("the bot is not connected, so the click would be lost")
        self._sim.click(post, self._person(name), button)

    async def cut(self, down: bool) -> None:
        self._is_cut = down
        self._sim.set_outage(down)
        if down and not MANIFESTS[self._sim.platform].guarantees.catches_up:
            self._lines.append(
                f"{self._label} does not promise to keep what is said meanwhile, so a question may be lost."
            )

    def _post(self, name: str, text: str, mention: bool = False, images: tuple[Upload, ...] = ()) -> None:
        self._catch_up()
        said = self._sim.say(self._chat, self._person(name), text, mention=mention, files=images)
        self._lines.append(_Said(said, name, text, mention, images))

    def _catch_up(self) -> None:
        fresh = self._sim.posted[self._posts_seen :]
        self._posts_seen += len(fresh)
        self._lines += [post for post in fresh if post.chat == self._chat]

    def _person(self, name: str) -> str:
        if name not in self._sim.people:
            raise Refusal(f"nobody here is called {name}")
        return self._sim.people[name]

    def _line(self, number: int) -> _Said | Posted | str | None:
        return self._lines[number] if 0 <= number < len(self._lines) else None

    def _described(self, line: _Said | Posted | str) -> dict[str, Any]:
        if isinstance(line, str):
            return {"note": line}
        images = _images(line)
        files = {
            "images": [each.name for each in images],
            "files": [
                each.name for each in _files(line) if each.data not in [image.data for image in images]
            ],
        }
        if isinstance(line, _Said):
            return {"name": line.name, "text": line.text, "mention": line.mention, "when": line.when, **files}
        text = line.text
        for name, id_ in self._sim.people.items():  # As the service's app shows a mention.
            text = re.sub(f"<@{re.escape(id_)}>", f"@{name}", text)
        asked = (
            said
            for said in self._lines
            if isinstance(said, _Said) and said.id and said.id in (line.thread, line.reply_to)
        )
        return {
            "name": "Hermes",
            "text": text,
            **files,
            "answers": next((said.name for said in asked), None),
            "only_for": next(
                (name for name, id_ in self._sim.people.items() if id_ == line.private_to), None
            ),
            "buttons": list(line.buttons),
        }


def _files(line: _Said | Posted | str | None) -> tuple[Upload, ...]:
    if isinstance(line, Posted):
        return (line.file,) if line.file else ()
    return line.images if isinstance(line, _Said) else ()


def _images(line: _Said | Posted | str | None) -> list[Upload]:
    """By their bytes, since not every service keeps the name or the type of what the bot sends."""
    typed = (replace(file, mime=filetype.guess_mime(file.data) if file.data else "") for file in _files(line))
    return [file for file in typed if file.mime in _IMAGE_TYPES]


def _upload(image: dict[str, str]) -> Upload:
    """From a name and a data URL."""
    name = image.get("name", "image")
    mime, _, encoded = image.get("url", "").removeprefix("data:").partition(";base64,")
    if mime not in _IMAGE_TYPES:
        raise Refusal(f"{name} is not a PNG, JPEG, GIF or WebP image")
    try:
        data = base64.b64decode(encoded, validate=True)
    except binascii.Error:
        raise Refusal(f"{name} did not arrive whole") from None
    if len(data) > MAX_IMAGE_BYTES:
        raise Refusal(f"{name} is larger than {MAX_IMAGE_BYTES // 2**20} MiB")
    return Upload(name, mime, data)
