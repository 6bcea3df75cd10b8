"""Which differences between two texts are only a matter of spelling."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cache
from unicodedata import decimal, decomposition, normalize

BOOLEANS = {"true": 1, "false": 0}
DECIMAL = re.compile(r"(-?)0*([0-9]+?)(?:\.0*|(\.[0-9]*[1-9])0*)?")
LONGEST_CODE = 32
# `str` writes bytes, days and durations otherwise than a file does.
BYTES = re.compile(r"b'([^']+)'")
DAY, MIDNIGHT = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}"), "00:00:00"
_DURATION = re.compile(r"(-?)([0-9]+days)([0-9]+)(:.*)")
# Unicode's own remedy for a stack of accents, which takes quadratic time to sort.
_ACCENTS = re.compile(r"[^\w\x00-\x7f]{64}")
# A second spelling is meant if it has this many rows, or a fair share of the first's.
_OFTEN, _FAIR_SHARE, _FEWEST_ROWS = 10, 0.25, 3


def plain(text: str) -> str:
    """Return the text in lower case, with characters of the usual width and shape."""
    if text.isascii():
        return text.lower()
    return composed(text.translate(plain_characters()).casefold())


def composed(text: str) -> str:
    """Join each letter and its accents."""
    if len(text) > 1000:
        text = _ACCENTS.sub("\\g<0>\N{COMBINING GRAPHEME JOINER}", text)
    return normalize("NFC", text)


@cache
def plain_characters() -> dict[int, str]:
    table = {0x2212: "-", 0x2013: "-", 0x2019: "'"}
    for code in range(0x80, 0x10000):
        if decomposition(character := chr(code)).startswith(("<wide>", "<narrow>")):
            table[code] = normalize("NFKC", character)
        elif character.isdecimal():
            table[code] = str(decimal(character))
    return table


def as_code(text: str) -> str:
    """A file's reader gives "07" as text, 7 or 7.0, depending on the cells near it."""
    if len(text) > LONGEST_CODE:
        return text
    if number := DECIMAL.fullmatch(text):
        return "".join(number.groups(""))
    return str(BOOLEANS.get(text.lower(), text))


def folded(text: str) -> str:
    """Return what all the spellings of a level have in common."""
    text = plain(text.replace(" ", ""))
    if wrapped := text.startswith("b'") and BYTES.fullmatch(text):
        text = wrapped[1]
    if text >= ":" and text not in BOOLEANS:  # Only saves time.
        return text
    if DAY.fullmatch(text):
        return text + MIDNIGHT
    if duration := _DURATION.fullmatch(text):
        sign, days, hours, rest = duration.groups()
        return f"{sign}{days}{'+' * bool(sign)}{hours:0>2}{rest}"
    return "0" if (code := as_code(text)) == "-0" else code


def main_spellings(rows: Mapping[str, int]) -> dict[str, str]:
    """Map each rare spelling of a level to its commonest. Frequent ones stay apart."""
    groups = defaultdict(list)
    for text, _ in Counter(dict(sorted(rows.items()))).most_common():
        groups[folded(text)].append(text)
    main = {}
    for first, *others in groups.values():
        main[first] = first
        enough = min(_OFTEN, max(_FEWEST_ROWS, _FAIR_SHARE * rows[first]))
        for text in others:
            if as_code(text) == as_code(first):
                # Sections 3.1 and 3.10 differ, where 7 and 7.0 do not.
                is_meant = "." in as_code(text) and text.lstrip("0") != first.lstrip(
                    "0"
                )
            else:
                is_meant = rows[text] >= enough
            main[text] = text if is_meant else first
    return main
