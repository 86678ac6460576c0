"""A reply, with the files that it names, from the model's answers."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from gateway.platforms.base import BasePlatformAdapter
from gateway.response_filters import is_intentional_silence_response

from ...actors.model.agent import Reply
from ...actors.model.wording import storable

# Hermes's patterns for paths are quadratic, so they get a line, or this much of it, at a time.
_PIECE = re.compile(r".{1,1000}(?: |$)|.{1,1000}")
_TAG = "MEDIA:"
_DIRECTIVE = re.compile(r"\[\[(?:audio_as_voice|as_document)\]\]")


def shown_early(words: str) -> str:
    """Words from before the turn's end, without the directions that only we are to read."""
    if is_intentional_silence_response(words):
        return ""
    return "\n".join(line.partition(_TAG)[0] for line in _DIRECTIVE.sub("", words).split("\n"))


def reply_from(answers: Sequence[str], gateway_response: str) -> Reply:
    """A `MEDIA:<path>` tag leaves the text, and a bare path stays. The gate decides if a file is sent."""
    text = storable("\n\n".join(each for each in answers if not is_intentional_silence_response(each)))
    lines: list[str] = []
    tagged: list[Path] = []
    mentioned: list[Path] = []
    for line, is_code in _lines(text):
        if is_code:
            lines.append(line)
            continue
        rest, paths = _untagged(line)
        tagged += paths
        for piece in _PIECE.findall(rest) if "/" in rest else ():
            mentioned += map(Path, BasePlatformAdapter.extract_local_files(piece)[0])
        if rest.strip() or rest == line:
            lines.append(rest)
    if text.strip():
        tagged += _made_by_tools(text, storable(gateway_response))
    return Reply("\n".join(lines).strip(), tuple(tagged), tuple(mentioned))


def _lines(text: str) -> Iterator[tuple[str, bool]]:
    """Each line, and whether it is in a block of code. A fence that is never closed opens none."""
    lines = text.split("\n")
    fences = [index for index, line in enumerate(lines) if line.lstrip().startswith("```")]
    pairs = zip(fences[::2], fences[1::2], strict=False)
    code = {index for first, last in pairs for index in range(first, last + 1)}
    return ((line, index in code) for index, line in enumerate(lines))


def _untagged(line: str) -> tuple[str, list[Path]]:
    line = _DIRECTIVE.sub("", line)
    if _TAG not in line:
        return line, []
    kept, paths = [], []
    for piece in _PIECE.findall(line):
        found, rest = BasePlatformAdapter.extract_media(piece)
        paths += [Path(path) for path, _ in found]
        kept.append(f"{rest} " if found else piece)
    return "".join(kept).rstrip() if paths else line, paths


def _made_by_tools(text: str, gateway_response: str) -> Iterator[Path]:
    """After the model's words, the gateway adds a tag for a picture or a sound that the model left out."""
    added = gateway_response.rpartition(text.rstrip().rpartition("\n")[2])[2]
    for line in added.split("\n"):
        if line.startswith(_TAG):
            yield from _untagged(line)[1]
