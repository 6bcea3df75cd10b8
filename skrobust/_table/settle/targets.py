"""Targets and labels that are written as text."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from skrobust._table.parse.cells import INVISIBLE, Column
from skrobust._table.parse.numbers import NumberFormat, is_amount
from skrobust._table.parse.spelling import folded, main_spellings
from skrobust._table.parse.templates import BARE
from skrobust._table.settle.amounts import survey_numbers
from skrobust._table.settle.times import holds_dates, holds_durations


def holds_times(column: Column) -> bool:
    return holds_dates(column) or holds_durations(column)


def read_amounts(column: Column) -> NDArray:
    """Read targets such as "$6,096". One that is odd cannot count as blank."""
    survey = survey_numbers(column)
    # In one template and without a unit of "45k", or two batches could differ.
    usual = survey.format.templates[0] if survey.format.n_numbers == 1 else BARE
    is_mixed = len(survey.format.templates) > 1 and BARE in survey.format.templates
    found = NumberFormat(
        survey.format.decimal, (BARE if is_mixed else usual,), survey.format.multipliers
    )
    if not is_amount(found.templates[0]) and len(column.filled) <= len(column) / 2:
        found = NumberFormat()  # Labels such as "class 1" repeat.
    amounts = found.read_text(column)[:, 0]
    blanks = {text: "which marks a blank" for text in column.distinct[0] if text}
    problems = column.odd or {t: p for t, p in blanks.items() if t not in column.filled}
    if survey.ambiguous:
        problems = {survey.ambiguous: "whose mark could part decimals or thousands"}
    if problems and holds_times(column):
        example = column.locate(next(iter(problems)))
        raise ValueError(
            f"Input y holds dates or durations, such as {example}. "
            "Turn them into numbers of a unit that you choose, as "
            "pd.to_timedelta(y).dt.total_seconds() does. If they are classes, use "
            "WDROClassifier."
        )
    for text, problem in problems.items():
        raise ValueError(
            f"Input y holds {column.locate(text)}, {problem}. Correct it, or drop the "
            "rows without a target. If y holds classes, use WDROClassifier."
        )
    return amounts


def as_classes(labels: NDArray, classes: NDArray) -> NDArray:
    """Return the labels, with any other spelling of a class replaced by its own."""
    if labels.dtype.kind not in "OU" or labels.ndim != 1:
        return labels
    texts = [each for each in classes.tolist() if isinstance(each, str)]
    spellings = {}
    for label in set(labels.tolist()).difference(texts):
        if not isinstance(label, str):
            continue
        for same in (tidy_label, lambda text: folded(tidy_label(text))):
            if len(found := [each for each in texts if same(each) == same(label)]) == 1:
                spellings[label] = found[0]
                break
    return _respelled(labels, spellings)


def read_labels(labels: NDArray) -> NDArray:
    """Return each row's class, which is spelled as most of its rows spell it."""
    rows = Counter(labels.tolist())
    tidy_rows: Counter[str] = Counter()
    commonest: dict[str, str] = {}
    for label, count in sorted(rows.items(), key=lambda item: (-item[1], item[0])):
        tidy_rows[tidy_label(label)] += count
        commonest.setdefault(tidy_label(label), label)
    main = main_spellings(tidy_rows)
    return _respelled(labels, {x: commonest[main[tidy_label(x)]] for x in rows})


def _respelled(labels: NDArray, spellings: dict[str, str]) -> NDArray:
    if all(old == new for old, new in spellings.items()):
        return labels
    respelled = [spellings.get(label, label) for label in labels.tolist()]
    return np.array(respelled, dtype=labels.dtype.kind)


def tidy_label(label: str) -> str:
    return " ".join(label.split()).strip(f"{INVISIBLE} ")
