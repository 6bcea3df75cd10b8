"""What either audit puts before a person: as text, a page, a frame or a workbook."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import IO, Any

from skrobust._audit.cell_table import CellTable, plain
from skrobust._audit.findings import Finding, Remark
from skrobust._audit.workbook import layout, require_openpyxl
from skrobust._render.audit import AuditPage, ColumnSummary, as_cell, with_rows
from skrobust._render.charts import Chart
from skrobust._render.numbers import percent
from skrobust._render.text import Grid, one_line
from skrobust._table.settle.ids import is_named_as_id

_LINES_IN_BRIEF, _LINES_ON_PAGE = 10, 1000
_MOST_CAUSES, _COLUMNS_BESIDE = 3, 4
_YEARS = range(1000, 2200)


@dataclass(frozen=True, kw_only=True)
class Review:
    """Findings and remarks give their rows and columns as positions in `table`."""

    table: CellTable
    #: Worst first.
    findings: Sequence[Finding]
    #: The audited columns, and how many cells of each were judged.
    n_judged: Mapping[int, int]
    title: str
    remarks: Sequence[Remark] = ()
    #: Sentences that follow the count of findings.
    summary: Sequence[str] = ()
    charts: Sequence[Chart] = ()
    #: For the foot of the page.
    method: str = ""

    def as_text(self) -> str:
        return self._page(_LINES_IN_BRIEF, for_sheet=False).as_text()

    def as_html(self, whole_page: bool) -> str:
        """A whole page numbers the rows as the workbook does, a notebook as Python."""
        n_lines = _LINES_ON_PAGE if whole_page else _LINES_IN_BRIEF
        return self._page(n_lines, for_sheet=whole_page).as_html(whole_page)

    def to_excel(self, path: str | os.PathLike[str] | IO[bytes]) -> None:
        require_openpyxl()
        from skrobust._audit.workbook.writing import write_workbook

        page, audited = self._page(0, for_sheet=True), sorted(map(int, self.n_judged))
        write_workbook(path, self.table, self.findings, self.remarks, audited, page)

    def to_frame(self) -> Any:
        table, findings = self.table, self.findings
        rows = [int(finding.row) for finding in findings]
        fields: dict[str, list[Any]] = {
            "row": table.labels(rows),
            "column": [table.names[finding.column] for finding in findings],
            "recorded": table.at([(each.row, each.column) for each in findings]),
            "suggested": [plain(finding.suggested) for finding in findings],
            "score": [float(finding.score) for finding in findings],
            "cause": [str(finding.cause) for finding in findings],
        }
        if table.is_polars:
            import polars

            # A column of polars has one type, and text can spell any cell.
            for name in ("column", "recorded", "suggested"):
                fields[name] = [c if c is None else str(c) for c in fields[name]]
            types = {"row": polars.Int64, "score": polars.Float64}
            schema = {name: types.get(name, polars.String) for name in fields}
            return polars.DataFrame(fields, schema=schema)
        import pandas  # type: ignore[import-untyped]

        if table.index is not None and not table.index.is_unique:
            fields["position"] = rows
        dtypes = {"recorded": object, "suggested": object, "score": float}
        return pandas.DataFrame(
            {
                name: pandas.Series(fields[name], dtype=dtypes.get(name))
                for name in fields
            }
        )

    def _page(self, n_lines: int, for_sheet: bool) -> AuditPage:
        table, findings = self.table, self.findings
        names = [one_line(name, 40) for name in table.names]
        has_separators = cache(self._has_separators)

        def show(cell: object, column: int) -> str:
            return as_cell(plain(cell), has_separators(column)) or layout.BLANK

        def name_rows(rows: Sequence[int]) -> list[str]:
            if for_sheet:
                return [str(row + layout.FIRST_ROW) for row in rows]
            return [as_cell(label) for label in table.labels(rows)]

        n_rows, n_cells = (
            len({each.row for each in findings}),
            sum(self.n_judged.values()),
        )
        verdict = f"None of the {n_cells:,} cells that were checked looks wrong."
        if findings:
            verdict = (
                f"{len(findings):,} of the {n_cells:,} cells that were checked "
                f"({percent(len(findings) / n_cells)}) "
                f"{'look' if len(findings) > 1 else 'looks'} wrong, in {n_rows:,} "
                f"{'rows' if n_rows > 1 else 'row'}."
            )

        in_column = defaultdict(list)
        for finding in findings:
            in_column[finding.column].append(finding)
        columns = []
        for j in sorted(self.n_judged, key=lambda j: (-len(in_column[j]), j)):
            counts = Counter(each.cause for each in in_column[j] if each.cause)
            causes = [
                f"{cause} ({n:,})" for cause, n in counts.most_common(_MOST_CAUSES)
            ]
            if n_other := len(in_column[j]) - sum(
                sorted(counts.values())[-_MOST_CAUSES:]
            ):
                causes.append(f"{'other' if causes else 'unknown'} ({n_other:,})")
            example = ""
            for row, _, suggested, *_ in in_column[j][:1]:
                example = f"{show(table.at([(row, j)])[0], j)} → {show(suggested, j)}"
            n_judged, n_suspect = int(self.n_judged[j]), len(in_column[j])
            columns.append(
                ColumnSummary(names[j], n_judged, n_suspect, "; ".join(causes), example)
            )

        remarks = [with_rows(text, name_rows(rows)) for text, rows, _ in self.remarks]

        worst = findings[:n_lines]
        rows = [finding.row for finding in worst]
        recorded = table.at([(finding.row, finding.column) for finding in worst])
        lines = [
            [
                row,
                names[finding.column],
                show(cell, finding.column),
                show(finding.suggested, finding.column),
                f"{finding.score:.0%}" if finding.score < 0.99 else ">99%",
                finding.cause,
            ]
            for finding, row, cell in zip(worst, name_rows(rows), recorded, strict=True)
        ]
        # The cells by which a reader knows the row.
        beside = {}
        if for_sheet and table.index is not None:
            beside[", ".join(table.label_columns())] = list(
                map(as_cell, table.labels(rows))
            )
        others = [j for j in range(len(names)) if [j] != list(self.n_judged)]
        for j in others[: _COLUMNS_BESIDE - len(beside)] if table.is_named else ():
            beside[names[j]] = [
                as_cell(c, has_separators(j)) for c in table.cells(j, rows)
            ]
        header = ["row", "column", "recorded", "suggested", "score", "likely cause"]
        return AuditPage(
            title=self.title,
            summary=[verdict, *self.summary],
            columns=columns,
            remarks=remarks,
            charts=self.charts,
            worst=Grid(header, lines),
            beside=Grid(list(beside), list(zip(*beside.values(), strict=True))),
            n_findings=len(findings),
            method=self.method,
        )

    def _has_separators(self, column: int) -> bool:
        """Years, postcodes and IDs are written without marks between thousands."""
        name = self.table.names[column]
        if is_named_as_id(name) or re.search(
            "(?i)zip|post(al)?.?code|phone", str(name)
        ):
            return False
        first = self.table.cells(column, range(min(len(self.table), 100)))
        numbers = [cell for cell in first if isinstance(cell, int | float) and cell]
        return sum(n % 1 == 0 and int(n) in _YEARS for n in numbers) <= 0.9 * len(
            numbers
        )
