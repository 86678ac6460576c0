"""A line as the ranker sees it: who, to whom, about what and in what manner."""

from dataclasses import dataclass
from typing import NamedTuple

from .keywords import keywords, wordlist
from .model import Line
from .words import fold, terms

_MAX_BYTES = 400  # of a message are read, so that a pasted log costs no more than a paragraph

_YOU = wordlist("you your u ur yours tú te tu usted 你 您")
_SELF = wordlist("i my me im yo mi 我 私 僕")
_ANYONE = wordlist("anyone anybody someone somebody guys everyone help alguien 谁 誰 大家 有人")
_THANKS = wordlist("thanks thank thx ty cheers thanx tnx gracias 谢 謝 あり")
_WELCOME = wordlist("np welcome yw luck nada 客气")
_GREETING = wordlist("hi hello hey morning hola buenas 你好 早 おは こん")
_REACTION = wordlist("""
    yes yeah yep yup yea no nope nah ok okay k sure right oh ah hmm hm well lol haha heh hehe cool
    sí vale 好 好的 对 嗯 是的 哈哈 收到 はい 了解
""")
_SEQUEL = wordlist("and but or so then also because it that its thats which y pero 而且 但是 然后 还有 でも")
_QUESTION = wordlist("how what where why which who when is does can do are did cómo qué 怎么 请问")
_ADVICE = wordlist("try use check should run install see look prueba 试试 建议")


class Manner(NamedTuple):
    length: int
    keywords: int
    asks: bool
    opens_as_question: bool
    reacts: bool
    continues: bool
    greets: bool
    thanks: bool
    welcomes: bool
    says_you: bool
    says_i: bool
    calls_anyone: bool
    advises: bool
    links: bool
    commands: bool


@dataclass(frozen=True, slots=True)
class Remark:
    line: Line
    to: frozenset[str]
    words: frozenset[str]
    manner: Manner


def opening(text: str, size: int = _MAX_BYTES) -> str:
    """Counted in bytes, since a Chinese character says, and costs, as much as several letters."""
    return (
        text[:size] if text.isascii() else text[:size].encode(errors="ignore")[:size].decode(errors="ignore")
    )


def gist(line: Line) -> str:
    """Its opening, folded for matching."""
    return fold(opening(line.text))


def remark(line: Line, quoted: Line | None = None) -> Remark:
    text = opening(line.text)
    for name in line.mentions:
        text = text.replace(f"@{name}", " ")
    words = keywords(" ".join([text, *[item.name for item in line.media]]) if line.media else text)
    to = frozenset([*line.mentions, quoted.author] if quoted else line.mentions)
    return Remark(line, to - {line.author}, words, _manner(text.strip(), len(words)))


def _manner(text: str, keyword_count: int) -> Manner:
    said = terms(text)
    first = said[0] if said else ""
    used = set(said) if text.isascii() else {*said, *[char for char in text if char > "\u3000"]}
    return Manner(
        len(said),
        keyword_count,
        "?" in text or "？" in text or "吗" in used,
        first in _QUESTION,
        first in _REACTION,
        first in _SEQUEL,
        first in _GREETING,
        not _THANKS.isdisjoint(used),
        not _WELCOME.isdisjoint(used),
        not _YOU.isdisjoint(used),
        not _SELF.isdisjoint(used),
        not _ANYONE.isdisjoint(used),
        not _ADVICE.isdisjoint(used),
        "://" in text,
        text.startswith(("!", "/")),
    )
