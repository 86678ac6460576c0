"""The terms by which a line is found: stems, and for Chinese and Japanese, characters and their pairs."""

from collections import Counter
from functools import lru_cache

from snowballstemmer.english_stemmer import EnglishStemmer

from ..evidence.keywords import COMMON, GLUE
from ..evidence.patterns import Pattern
from ..evidence.words import fold, terms

# What a term is worth at most in one line.
FULL_WEIGHT = 100
_MAX_TERMS = 2000
_MAX_WORD_CHARS = 40
_USUAL_TERMS = 12
_HAN = Pattern("[\u3400-\u9fff]")
_HIRAGANA = Pattern("[\u3041-\u309f]{2,}")
# The forms that no stemmer can bring together, each after its verb or noun.
_IRREGULAR = {
    form: base
    for base, *forms in (
        entry.split("/")
        for entry in """
        become/became begin/began/begun break/broke/broken bring/brought build/built buy/bought
        catch/caught child/children choose/chose/chosen come/came deal/dealt draw/drew/drawn
        drive/drove/driven eat/ate/eaten fall/fell/fallen feel/felt fight/fought find/found
        fly/flew/flown forget/forgot/forgotten freeze/froze/frozen give/gave/given go/went
        grow/grew/grown hear/heard hold/held keep/kept know/knew/known lead/led leave/left lose/lost
        make/made mean/meant meet/met pay/paid person/people run/ran see/saw/seen sell/sold send/sent
        speak/spoke/spoken spend/spent take/took/taken teach/taught tell/told think/thought
        understand/understood win/won write/wrote/written
        """.split()  # noqa: SIM905
    )
    for form in forms
}


def of(text: str) -> list[str]:
    """In order, with repeats, and without the commonest words."""
    if text.isascii():
        words = terms(text)
    else:
        text = fold(text)
        kana = [pair for run in _HIRAGANA.regex.findall(text) for pair in terms(run)]
        pairs = [word for word in terms(GLUE.erase(text)) if len(word) > 1 or not _HAN.occurs(word)]
        words = [*pairs, *kana, *_HAN.regex.findall(GLUE.erase(text))]
    plain = (_IRREGULAR.get(word, word) for word in words)
    return [_stem(word[:_MAX_WORD_CHARS]) for word in plain if word not in COMMON]


def weights(text: str) -> dict[str, int]:
    """BM25's share of each term in one line. The usual length is fixed, so no later line changes it."""
    counts = Counter(of(text))
    damping = 0.6 + 0.6 * min(counts.total() / _USUAL_TERMS, 10) ** 0.5
    return {
        term: round(FULL_WEIGHT * count / (count + damping)) for term, count in counts.most_common(_MAX_TERMS)
    }


@lru_cache(maxsize=20_000)
def _stem(word: str) -> str:
    # A stemmer holds state, and several threads search.
    return str(EnglishStemmer().stemWord(word)) if word.isascii() else word
