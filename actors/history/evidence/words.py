"""Search terms for text in any language."""

import re
import unicodedata

from .patterns import Pattern

# Han, kana, Thai, Lao, Myanmar and Khmer use no spaces, and Hangul glues its particles on.
_UNSPACED = "\u0e01-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3"
# `\w` leaves out the vowel signs of Hebrew, Arabic and the Indic scripts.
_SIGNS = "\u0300-\u036f\u05b0-\u05bd\u064b-\u065f\u0900-\u0963\u0981-\u0dff"
_RUN = Pattern(rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]|[{_SIGNS}])+)")
_ASCII_RUN = re.compile("[a-z0-9]+")  # the same words, three times as fast
# Normalising sorts each run of accents in quadratic time. A piece ends at a space if one is near.
_PIECE = re.compile(r".{1,400}\S{0,100}", re.S)


def fold(text: str) -> str:
    """`text` without differences of case or of width."""
    if text.isascii():
        return text.lower()
    # The same as NFKC, which is many times slower on Chinese.
    pieces = (unicodedata.normalize("NFKD", piece) for piece in _PIECE.findall(text))
    return "".join([unicodedata.normalize("NFC", piece) for piece in pieces]).casefold()


def terms(text: str) -> list[str]:
    """Case-folded words in order, repeats kept. Scripts without spaces give character pairs."""
    if text.isascii():
        return _ASCII_RUN.findall(text.lower())
    found: list[str] = []
    for unspaced, word in _RUN.regex.findall(fold(text)):
        if len(unspaced) > 2:
            found.extend(unspaced[n : n + 2] for n in range(len(unspaced) - 1))
        else:
            found.append(unspaced or word)
    return found
