"""What the workbook's writer and its reader agree on."""

import base64
import json
import math
import re
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from typing import Self

import numpy as np
from numpy.typing import NDArray

from skrobust._model import saving

FINDINGS, TABLE, SUMMARY, MANIFEST = "Findings", "Table", "Summary", "skrobust"
ROW, COLUMN, RECORDED, SUGGESTED = "row", "column", "recorded", "suggested"
ACCEPT, CORRECTED = "accept", "corrected value"
#: An empty cell is no answer, so this asks for a blank.
BLANK = "(blank)"
#: The sheet's number for the table's first row, which stands under the header.
FIRST_ROW = 2
#: Excel's limits.
MOST_ROWS, MOST_COLUMNS, LONGEST_TEXT = 1_048_576, 16_384, 32_767
CUT = " [cut short]"
_DIGITS = 15
# Excel and LibreOffice disagree on earlier days.
_FIRST_DAY = datetime(1900, 3, 1)
# XML cannot hold these, or not unchanged. Unicode has a picture of each control code.
_PICTURES = {code: 0x2400 + code for code in range(32) if code != ord("\n")}
_PICTURES |= dict.fromkeys([*range(0xD800, 0xE000), 0xFFFE, 0xFFFF], 0xFFFD)
# A spreadsheet takes "_x0041_" for "A", unless its first mark is written so.
_ESCAPE, _LOOKS_ESCAPED = "_x005F_", re.compile("_(?=x[0-9A-Fa-f]{1,4}_)")

SheetValue = str | bool | int | float | datetime | None


def in_sheet(cell: object) -> SheetValue:
    """Return a cell as a spreadsheet can keep it: what it would alter becomes text."""
    if cell is None or isinstance(cell, bool):
        return cell
    if isinstance(cell, int):
        if abs(cell) < 10**_DIGITS:
            return cell
    elif isinstance(cell, float | Decimal):
        number = float(f"{cell:.{_DIGITS}g}")
        is_exact = isinstance(cell, float) or Decimal(repr(number)) == cell
        if is_exact and (not number or 1e-307 < math.fabs(number) < 1e307):
            return number
    elif isinstance(cell, date):
        moment = cell if isinstance(cell, datetime) else datetime.combine(cell, time())
        is_fine = moment.microsecond or getattr(moment, "nanosecond", 0)
        if not (moment.tzinfo or is_fine) and moment >= _FIRST_DAY:
            return moment
    text = str(cell).replace("\r\n", "\n").translate(_PICTURES)
    # Excel counts an emoji as two characters, and openpyxl cuts after escaping.
    if 2 * len(text) > LONGEST_TEXT:
        room = LONGEST_TEXT - (
            len(escaped(text[:LONGEST_TEXT])) - len(text[:LONGEST_TEXT])
        )
        if len(units := text.encode("utf-16-le")) > 2 * room:
            return units[: 2 * (room - len(CUT))].decode("utf-16-le", "ignore") + CUT
    return text if text.strip() else None


def escaped(text: str) -> str:
    return _LOOKS_ESCAPED.sub(_ESCAPE, text)


def unescaped(text: str) -> str:
    """Do as openpyxl does, though only for the strings that a sheet shares."""
    return text.replace(_ESCAPE[1:], "")


def checksum(value: SheetValue) -> int:
    """Return a number that changes with a cell's value, but not when it is saved."""
    if isinstance(value, str):
        text = unescaped(value)
    elif isinstance(value, int | float):
        text = f"{value + 0.0:.{_DIGITS}g}"
    else:
        text = str(value or "")
    return zlib.crc32(text.encode())


def checksums(cells: Iterable[object]) -> NDArray:
    return np.array([checksum(in_sheet(cell)) for cell in cells], dtype="<u4")


def heading(value: object) -> str:
    """Return a header cell without the differences that retyping it would make."""
    return "" if value is None else " ".join(unescaped(str(value)).split()).casefold()


@dataclass(frozen=True)
class Manifest:
    """What was written, kept in a hidden sheet.

    It tells a colleague's edits from changes to the user's table, without a second
    copy of the cells.
    """

    #: The table's column names as text, and the positions of those that were audited.
    names: list[str]
    audited: list[int]
    #: Of the sheet Table: the row numbers, any labels, and then the table's columns.
    headers: list[str]
    #: Of each cell under those headers, but for the row numbers.
    checksums: NDArray
    #: The row, the column, the suggestion in full, and its checksum in the sheet.
    findings: list[tuple[int, int, object, int]]

    @property
    def n_labels(self) -> int:
        return len(self.headers) - len(self.names) - 1

    def as_lines(self) -> list[str]:
        sums = base64.b64encode(self.checksums.tobytes()).decode()
        plain = json.dumps(saving.stamped(vars(self) | {"checksums": sums}))
        text = base64.b64encode(zlib.compress(plain.encode())).decode()
        return [
            text[at : at + LONGEST_TEXT] for at in range(0, len(text), LONGEST_TEXT)
        ]

    @classmethod
    def from_lines(cls, lines: Iterable[str]) -> Self:
        try:
            plain = json.loads(zlib.decompress(base64.b64decode("".join(lines))))
        except (ValueError, zlib.error) as error:
            raise ValueError(
                f"The workbook's hidden sheet {MANIFEST!r} was changed. Write the "
                "workbook again, and copy the answers into it."
            ) from error
        fields = saving.unstamped(plain)[1]
        sums = np.frombuffer(base64.b64decode(fields["checksums"]), dtype="<u4")
        fields["checksums"] = sums.reshape(-1, len(fields["headers"]) - 1)
        return cls(**fields)
