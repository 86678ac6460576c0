"""Small random changes to good input, which reach deeper into a parser than noise does."""

import copy

_DEEP = "[" * 5000
_PIECES = (
    *(
        "",
        " ",
        "\n",
        "\0",
        "\u3000",
        "\u2028",
        "\ud83d",
        "🙂",
        "１２",
        "²",
        "٣",
        "ſ",
        "İ",
        "：",
        "`",
        "```",
        '"',
    ),
    *("*", "/", "-", ",", "#", "{0}", "%s", "<@", "|", "\\", "..", "l", "w", "h", "r", "mon", "nan", "inf"),
    *("0", "1", "5", "31", "60", "-1", "0/0", "9999", "9" * 30, "9" * 5000, "for", "UTC"),
)
_VALUES = (None, True, 0, -1, 2**64, 10**400, 1.5, float("nan"), float("inf"), "", _DEEP, [], [[]], {}, [{}])


def retyped(dice, text):
    """Text as a hurried or mischievous person might type it."""
    for _ in range(dice.randint(1, 3)):
        start = dice.randint(0, len(text))
        text = text[:start] + dice.choice(_PIECES) + text[start + dice.choice((0, 0, 1, 1, 3)) :]
    return text


def mangled(dice, data):
    """Bytes that were flipped, cut, repeated or added to."""
    start, length = dice.randint(0, len(data)), dice.choice((1, 2, 16, 65552))
    middle = dice.choice(
        (b"", dice.randbytes(min(length, 16)), data[start : start + length] * 2, _DEEP.encode())
    )
    return data[:start] + middle + dice.choice((data[start + length :], data[start:], b""))


def reshaped(dice, value):
    """JSON with one part, at any depth, removed or changed. Now and then none is."""
    value = copy.deepcopy(value)
    holder, key = dice.choice(list(_places(value)))
    match dice.randrange(10):
        case 0:
            pass
        case 1:
            del holder[key]
        case 2 | 3 | 4 if isinstance(holder[key], str):
            holder[key] = retyped(dice, holder[key])
        case _:
            holder[key] = dice.choice(_VALUES)
    return value


def _places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])
