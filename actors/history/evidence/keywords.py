"""The words that say what a message is about."""

from .patterns import Pattern
from .words import fold, terms


def wordlist(words: str) -> frozenset[str]:
    return frozenset(words.split())


COMMON = wordlist("""
    a about actually after again against ah all already also always am an and another any anybody anyone
    anything anyway are aren around as at away back be because been before being between both btw but by can
    cannot cant com come could couldn d did didn do does doesn doesnt doing don done dont down each either
    else even ever every everyone few for from get gets getting give go goes going gone good got guys had
    haha has have haven having he hello her here hey hi him his hmm how http https i if im in into is isn it
    its just know let like ll lol lot m make makes many may maybe me mean might mine more most much must my
    need needs no nope not nothing now of off oh ok okay on one ones only or other our ours out over please
    pls quite re really right s said same say says see seems she should since so some somebody someone
    something sorry still such sure t take tell than thank thanks that thats the their them then there these
    they thing things think this those though through to too try trying u up us use used using ve very via
    want wants was wasn way we well were what whats when where whether which while who whom whose why will
    with without won would www yeah yep yes yet you your yours
    al algo alguien aquí así como con cual cuál cuando cuándo cuánto cómo de del donde dónde el ella ellos
    en era es esa esas ese eso esos esta estas este esto estos está están favor fue gracias ha hace hay hola
    la las le les lo los mi mis muy más nos o os para pero por porfa porque puede puedes puedo que quién qué
    se ser si sin sobre son su sus sí también te tengo tiene todo tu tus tú un una uno unos y ya yo él
""")
# Particles, pronouns and all hiragana: cutting at them keeps character pairs from straddling two words.
GLUE = Pattern(
    "什么|怎么样|怎么|怎样|为什么|如何|多少|可以|一下|一个|没有|帮忙|麻烦|谢谢|现在|已经|还是|就是|觉得|知道|应该|需要|大家"
    "|什麼|怎麼|時候|时候|[\u3041-\u309f的了吗嗎呢吧啊呀嘛哦哈么是在我你您他她它们們这這那哪谁誰和也都就还還很太不没沒有把被给給帮幫请請个個啥]"
)


def keywords(text: str) -> frozenset[str]:
    """Stems of all but the commonest words of English, Spanish, Chinese and Japanese."""
    found = set(terms(text if text.isascii() else GLUE.erase(fold(text)))) - COMMON
    return frozenset([_stem(word) if len(word) > 3 else word for word in found])


def _stem(word: str) -> str:
    """Crude, but always a prefix of the word, so a substring search can find it."""
    if not word.isalpha():
        return word
    stem = word.removesuffix("s").removesuffix("ing").removesuffix("ed").removesuffix("e")
    return stem[:7] if len(stem) > 2 else word
