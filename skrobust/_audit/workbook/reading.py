"""A colleague's answers, from the workbook as they left it.

Sheets and columns are known by their headers, and rows by their numbers, so all may be
moved about.
"""

import io
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError, fromstring
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.typing import NDArray
from openpyxl import load_workbook
from openpyxl.utils import get_column_letter

from skrobust._audit.answers import TICKS, Correction, is_accepted, refuse, word
from skrobust._audit.workbook import layout
from skrobust._audit.workbook.layout import Manifest, checksum, heading
from skrobust._checks import brief

# So many changed cells do not trade values among themselves by chance.
_MANY_CELLS, _SHARE_TRADED = 10, 0.9
_UNDO = "Undo that, or copy the answers into a new workbook."

Line = tuple[int, list[Any]]


class _Failed(str):
    """Stands for a formula that has no result, or whose result is an error."""


@dataclass
class Answers:
    """Positions are those of the table that was written."""

    manifest: Manifest
    corrections: list[Correction] = field(default_factory=list)
    #: Work that was seen, but is no correction of a cell.
    ignored: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def add_typed(self, row: int, column: int, value: object, source: str) -> None:
        if isinstance(value, _Failed):
            self.problems.append(f"{source} holds {value}. Type the value itself.")
        elif isinstance(value, str) and value.endswith(layout.CUT):
            self.problems.append(
                f"{source} was too long for a spreadsheet, so its end would be lost. "
                "Undo the change, and make it in the table itself."
            )
        else:
            value = None if heading(value) == layout.BLANK else value
            self.corrections.append(Correction(row, column, value, source, True))

    def row_of(self, number: object) -> int | None:
        """Return the position of the row that has this number."""
        if word(number).isdecimal():
            row = int(word(number)) - layout.FIRST_ROW
            if 0 <= row < len(self.manifest.checksums):
                return row
        return None


def was_saved_since(path: Path) -> bool:
    """Tell whether a file is an audit's workbook that another program has saved."""
    try:
        with ZipFile(path) as archive:
            sheets = fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
            if layout.MANIFEST not in [sheet.get("name") for sheet in sheets]:
                return False
            if "docProps/core.xml" not in archive.namelist():
                return True
            about = fromstring(archive.read("docProps/core.xml"))
    except (FileNotFoundError, BadZipFile, KeyError, ParseError):
        return False
    creator, created, modified = (
        about.findtext(f"{{*}}{name}") for name in ("creator", "created", "modified")
    )
    return creator != layout.MANIFEST or created != modified


def read_answers(content: bytes) -> Answers:
    with warnings.catch_warnings():
        # It warns of all that it would not write again, such as a theme's extensions.
        warnings.filterwarnings("ignore", module="openpyxl")
        try:
            book, results = (
                load_workbook(io.BytesIO(content), read_only=True, data_only=computed)
                for computed in (False, True)
            )
        except (BadZipFile, KeyError, OSError, ParseError) as error:
            raise ValueError(
                "The corrections are not a workbook. Save them as .xlsx, without a "
                "password. For a CSV file of to_frame(), pass the data frame."
            ) from error
        if layout.MANIFEST not in book.sheetnames:
            raise ValueError(
                "This workbook was not written by an audit's to_excel, or its sheets "
                "were copied out of it. Put the answers into the audit's own workbook."
            )
        lines = _lines(book, results, layout.MANIFEST)
        answers = Answers(Manifest.from_lines(str(cells[0]) for _, cells in lines))
        row_header = heading(answers.manifest.headers[0])
        is_seen = np.zeros(len(answers.manifest.checksums), dtype=bool)

        for title in (sheet.title for sheet in book.worksheets):
            if title in (layout.SUMMARY, layout.MANIFEST):
                continue
            # A title may stand above the header, or a sort may have moved it.
            for number, cells in _lines(book, results, title):
                places = {
                    heading(cell): j for j, cell in reversed(list(enumerate(cells)))
                }
                is_table = row_header in places and title != layout.FINDINGS
                if is_table or {layout.ROW, layout.COLUMN} <= places.keys():
                    lines = (x for x in _lines(book, results, title) if x[0] != number)
                    if is_table:
                        _read_table(answers, title, places, lines, is_seen)
                    else:
                        _read_findings(answers, title, places, list(lines))
                    break
            else:
                if title in (layout.FINDINGS, layout.TABLE):
                    lost = row_header if title == layout.TABLE else 'row" or "column'
                    answers.problems.append(
                        f'The sheet {title} has lost its header "{lost}". Put it back, '
                        "or delete the sheet if nothing was changed in it."
                    )
    refuse(answers.problems)
    if is_seen.any() and not is_seen.all():
        deleted = np.flatnonzero(~is_seen)
        answers.ignored.append(
            f"Rows were deleted from the sheet {layout.TABLE} ({len(deleted):,}), and "
            f"are kept. Their positions, counting from 0: {brief(deleted.tolist())}."
        )
    return answers


def _lines(book: Any, results: Any, title: str) -> Iterator[Line]:
    """Yield each line that is not empty, with its number and its formulas' results."""
    for sheet in (book[title], results[title]):
        sheet.reset_dimensions()  # Some programs state them wrongly.
    computed, n_passed = results[title].iter_rows(), 0
    for number, cells in enumerate(book[title].iter_rows(), 1):
        outcomes = cells
        if any(cell.data_type == "f" for cell in cells):
            outcomes = next(islice(computed, number - n_passed - 1, None))
            n_passed = number
        values = []
        for cell, outcome in zip(cells, outcomes, strict=True):
            value = outcome.value
            if outcome.data_type == "e":
                value = _Failed(f"the error {value}")
            elif cell.data_type == "f" and value is None and outcome.data_type == "n":
                value = _Failed("a formula that was never computed")
            elif isinstance(value, str):
                value = layout.unescaped(value) if value.strip() else None
            values.append(value)
        if any(value is not None for value in values):
            yield number, values


def _read_findings(
    answers: Answers, title: str, places: dict[str, int], lines: list[Line]
) -> None:
    manifest, problems = answers.manifest, answers.problems
    if lost := [h for h in (layout.ACCEPT, layout.CORRECTED) if h not in places]:
        if title == layout.FINDINGS or len(lost) == 1:
            problems.append(f'The sheet {title} has lost its header "{lost[0]}".')
        return
    headers = manifest.headers[1 + manifest.n_labels :]
    columns = {heading(header): column for column, header in enumerate(headers)}
    findings = {(row, column): rest for row, column, *rest in manifest.findings}
    read = [layout.ROW, layout.COLUMN, layout.RECORDED, layout.SUGGESTED]
    read += [layout.ACCEPT, layout.CORRECTED]
    written = [
        *read,
        "score",
        "likely cause",
        *manifest.headers[1 : 1 + manifest.n_labels],
    ]
    added = [j for name, j in places.items() if name not in map(heading, written)]
    words, overtyped, has_notes = set(), [], False

    for number, cells in lines:
        where = {
            name: f"{title}!{get_column_letter(places.get(name, 0) + 1)}{number}"
            for name in read
        }
        row_number, name, recorded, suggested, answer, corrected = (
            _at(cells, places.get(name)) for name in read
        )
        row, column = answers.row_of(row_number), columns.get(heading(name))
        if row is None or column is None:
            if is_accepted(answer) or corrected is not None:
                problems.append(
                    f"{where[layout.ROW]} names row {brief(row_number)} and column "
                    f"{brief(name)}, which the table does not have."
                )
            continue
        old = manifest.checksums[row, manifest.n_labels + column]
        if recorded is not None and checksum(recorded) != old:
            problems.append(
                f"{where[layout.RECORDED]} holds {brief(recorded)}, which is not what "
                f"was recorded in row {row_number} of {brief(name)}. Put it back: a "
                f'new value goes under "{layout.CORRECTED}", and a sort must take all '
                "the columns."
            )
            continue
        words.add(word(answer))
        has_notes |= any(_at(cells, place) is not None for place in added)
        in_full, as_written = findings.get((row, column), (None, None))
        is_overtyped = suggested is not None and checksum(suggested) != as_written
        if is_overtyped:
            overtyped.append((as_written, checksum(suggested)))

        if is_accepted(answer) is None:
            problems.append(
                f'{where[layout.ACCEPT]} holds {brief(answer)}. Type "yes" or "no" '
                f'there, or a new value under "{layout.CORRECTED}".'
            )
        elif corrected is not None:
            answers.add_typed(row, column, corrected, where[layout.CORRECTED])
        elif is_overtyped and word(answer) and not is_accepted(answer):
            problems.append(
                f"{where[layout.SUGGESTED]} was changed to {brief(suggested)}, but the "
                f'answer is {brief(answer)}. Move it under "{layout.CORRECTED}", or '
                "undo it."
            )
        elif is_overtyped:
            answers.add_typed(row, column, suggested, where[layout.SUGGESTED])
        elif is_accepted(answer):
            if as_written is None or (suggested is None and layout.SUGGESTED in places):
                problems.append(
                    f"{where[layout.ACCEPT]} accepts, but there is no suggestion. "
                    f'Type a value or {layout.BLANK} under "{layout.CORRECTED}".'
                )
            else:
                source = where[layout.ACCEPT]
                answers.corrections.append(
                    Correction(row, column, in_full, source, False)
                )

    if "x" in words and words & TICKS:
        problems.append(
            f'The sheet {title} has both ticks and "x" under "{layout.ACCEPT}", so '
            '"x" could mean either. Replace it by "yes" or "no".'
        )
    if _were_traded(overtyped, len(lines)):
        problems.append(
            f"The suggestions in the sheet {title} have changed places, as if only "
            f"some columns were sorted. {_UNDO}"
        )
    if has_notes and not any(words) and not answers.corrections:
        answers.ignored.append(
            f'The sheet {title} has nothing under "{layout.ACCEPT}" or '
            f'"{layout.CORRECTED}". The columns that were added to it are not read.'
        )


def _read_table(
    answers: Answers,
    title: str,
    places: dict[str, int],
    lines: Iterator[Line],
    is_seen: NDArray,
) -> None:
    manifest = answers.manifest
    row_place, *own_places = (places.get(heading(each)) for each in manifest.headers)
    flagged = {(row, column) for row, column, *_ in manifest.findings}
    changes, added = defaultdict(list), []
    for number, cells in lines:
        if (row := answers.row_of(_at(cells, row_place))) is None:
            if sum(_at(cells, place) is not None for place in own_places) > 1:
                added.append(number)
            continue
        is_seen[row] = True
        for j, old in enumerate(manifest.checksums[row].tolist()):
            place = own_places[j]
            if place is None or checksum(value := _at(cells, place)) == old:
                continue
            source = f"{title}!{get_column_letter(place + 1)}{number}"
            if (row, column := j - manifest.n_labels) not in flagged:
                changes[j].append((old, checksum(value)))
            if column >= 0:
                answers.add_typed(row, column, value, source)
            elif len(changes[j]) == 1:
                answers.ignored.append(f"The index stays as it is, despite {source}.")

    if moved := [j for j in changes if _were_traded(changes[j], len(is_seen))]:
        answers.problems.append(
            f"In the sheet {title}, cells of "
            f"{brief([manifest.headers[1 + j] for j in moved])} have changed rows, as "
            f"if only some columns were sorted or shifted. {_UNDO}"
        )
    if added:
        answers.ignored.append(
            f"Lines without a row number in the sheet {title} are left out: "
            f"{brief(added)}."
        )
    lost = [h for h in manifest.headers if heading(h) not in places]
    if lost and places.keys() - {"", *map(heading, manifest.headers)}:
        answers.ignored.append(
            f"The sheet {title} no longer has the headers {brief(lost)}, so changes in "
            "those columns are not read."
        )


def _at(cells: Sequence[Any], place: int | None) -> Any:
    return cells[place] if place is not None and place < len(cells) else None


def _were_traded(changes: Sequence[tuple[Any, int]], n_lines: int) -> bool:
    """Tell whether many cells only took each other's values."""
    if len(changes) < min(_MANY_CELLS, max(3, n_lines / 2)):
        return False
    before, after = Counter(c[0] for c in changes), Counter(c[1] for c in changes)
    return (before & after).total() >= _SHARE_TRADED * len(changes) - 1
