"""A cell is its numbers and its template, which is what remains without them.

">20" is 20 and ">#". "(47.3, -122.4)" is two numbers and "(#, #)". Signs, separators
and multipliers belong to the number.
"""

import re
from functools import cache, lru_cache
from typing import NamedTuple

from skrobust._table.parse.spelling import plain

BARE = "#"
#: Stands in for a "#" that a cell holds itself.
NUMBER_SIGN = "\N{NUMERO SIGN}"
LONGEST_CELL = 128
MULTIPLIERS = {
    word: factor
    for factor, words in [
        (1e3, "k tsd thousand"),
        (1e4, "万"),
        (1e5, "lakh lakhs lac lacs"),
        (1e6, "m mn mio million millions"),
        (1e7, "cr crore crores"),
        (1e8, "億 亿"),
        (1e9, "b bn mrd billion billions"),
    ]
    for word in words.split()
}
#: Also metres, bytes and credit, so a column must show that they multiply.
DOUBTFUL_MULTIPLIERS = ("m", "b", "cr")
SURE_MULTIPLIERS = " ".join(w for w in MULTIPLIERS if w not in DOUBTFUL_MULTIPLIERS)

SYMBOL = r"[$¢-¥\u20a0-\u20bf฿]"
CURRENCY = (
    rf"(?:[a-z]{{0,2}}{SYMBOL}|usd|eur|gbp|chf|jpy|cny|inr|cad|aud|brl|mxn|sek|nok|dkk"
    "|pln|czk|rub|zar|rs|rp|kr|zł)"
)
_NEGATIVE = re.compile(
    rf"-(.*)|({CURRENCY}\.?)?\((.*#.*)\)(.*)|({CURRENCY}\.?)-(#.*)|(.*#)-(\W.*)?"
)
_STOPS = re.compile(r"^\+|\.(?=#|$)|(?<=#)\.(?!-)")
_CURRENCY_LAST = re.compile(rf"#({CURRENCY})")
_PLURAL = re.compile(r"(?<=[^\W\d_][^\W\d_s])s$")
POWERS = {"2": "²", "3": "³"}
_TO_FLOAT = {".": str.maketrans("", "", ",' "), ",": str.maketrans(",", ".", ".' ")}


class Scanned(NamedTuple):
    """A cell's template, its numbers, and the multiplier of each."""

    template: str
    numbers: list[float]
    factors: list[float]


def digits_pattern(mark: str) -> str:
    """Match a number whose decimal mark is `mark`.

    onnxruntime uses this too. So it looks neither ahead nor behind, and of two
    alternatives that match, the first is the longer.
    """
    group = "," if mark == "." else "."
    wholes = [rf"[1-9]\d?\d?(?:[{each}]\d\d\d)+" for each in (group, "' ")]
    if mark == ".":
        wholes.insert(0, r"[1-9]\d?(?:,\d\d)+,\d\d\d")  # India's lakhs and crores.
    return (
        rf"(?:\B[-+])?(?:(?:{'|'.join(wholes)}|\d+)(?:[{mark}]\d+)?|\B[{mark}]\d+)"
        r"(?:e[-+]?\d\d?)?"
    )


def multiplier_pattern(multipliers: str) -> str:
    words = [word + r"\b" * word.isascii() for word in multipliers.split()]
    return "|".join(words) or r"\b\B"


@cache
def _number(mark: str, multipliers: str) -> re.Pattern[str]:
    pattern = f"({digits_pattern(mark)})(?: ?({multiplier_pattern(multipliers)}))?"
    return re.compile(pattern, re.ASCII)


def scan(text: str, mark: str = ".", multipliers: str = "") -> Scanned:
    """`multipliers` holds the words that count as such, with spaces between them."""
    text = plain(text[: LONGEST_CELL + 1]).replace(BARE, NUMBER_SIGN)
    if len(text) > LONGEST_CELL:
        return Scanned(text, [], [])
    parts = _number(mark, multipliers).split(text)
    template, numbers, factors = BARE.join(parts[::3]), [], []
    for place in range(1, len(parts), 3):
        digits = parts[place]
        if not digits.isdigit():
            digits = digits.translate(_TO_FLOAT[mark])
        numbers.append(float(digits))
        factors.append(MULTIPLIERS.get(parts[place + 1], 1.0))
    if len(numbers) > 1 and text.endswith(("m2", "m3")):
        return Scanned(template[:-1] + POWERS[text[-1]], numbers[:-1], factors[:-1])
    return Scanned(template, numbers, factors)


@lru_cache(maxsize=2**12)
def standard_form(template: str) -> tuple[str, bool]:
    """Return what the spellings of a template share, and whether this one is a minus.

    So "-$#", "($ #)" and "#- $" all give "$#", and "# years" gives "#year".
    """
    template, is_negative = template.replace(" ", ""), False
    if template.count(BARE) != 1:
        return template, False
    if match := _NEGATIVE.fullmatch(template):
        template, is_negative = "".join(match.groups("")), True
    template = _STOPS.sub("", template)
    if match := _CURRENCY_LAST.fullmatch(template):
        return match[1] + BARE, is_negative
    return singular(template), is_negative


def singular(template: str) -> str:
    return _PLURAL.sub("", template)
