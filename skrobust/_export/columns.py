"""A graph's inputs, and their way to the features that `TableEncoder` makes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from skrobust._export import strings
from skrobust._export.dates import date_features, indicators, stamp_seconds, time_of_day
from skrobust._export.graph import STRING, Graph, Value, concatenate
from skrobust._export.numbers import numbers_in
from skrobust._export.strings import keys_of, per_distinct
from skrobust._export.text import text_scores
from skrobust._export.zones import on_the_clocks
from skrobust._table.encode.categories import LabelEncoding
from skrobust._table.encode.cycles import DateEncoding
from skrobust._table.encode.encoder import TableEncoder
from skrobust._table.encode.readings import (
    BLANK_STEPS,
    CODE_STEP,
    LARGEST_STEPS,
    TEMPLATE_ROOM,
    DurationEncoding,
    NumberEncoding,
    WordEncoding,
    levels_in,
)
from skrobust._table.encode.tags import TagIndicators
from skrobust._table.feature_map import FeatureMap
from skrobust._table.parse.cells import Column, quote
from skrobust._table.parse.dates import DateFormat
from skrobust._table.parse.durations import DAY
from skrobust._table.parse.labels import IdFormat, LabelFormat, level_keys, tag_pattern
from skrobust._table.parse.numbers import NumberFormat
from skrobust._table.parse.reader import Format, TableReader
from skrobust._table.parse.spelling import DECIMAL

ROWS = "rows"


class _Cells(NamedTuple):
    """A column of strings: tidy, in lower case without spaces, and keyed."""

    tidy: Value
    joined: Value
    keys: Value


def read_features(feature_map: FeatureMap) -> Value:
    """Start a graph, and return its matrix of features."""
    table, encoder = feature_map.reader.table, feature_map.encoder
    names = feature_map.column_names
    if feature_map.reader.names is None and (
        table is None or encoder is None or _holds_numbers(table, encoder)
    ):
        X = Graph(["X"]).input("X", float, [ROWS, len(names)])
        if encoder is None:
            return X
        columns = [X.take(index, axis=1) for index in range(len(names))]
    else:
        graph, columns = Graph(names), []
        for index, name in enumerate(names):
            dtype = STRING if table and _takes_text(table.formats[index]) else float
            # To ONNX, an empty name means that there is no input.
            columns.append(
                graph.input(name or graph.free_name(f"x{index}"), dtype, [ROWS])
            )
    if table is None or encoder is None:
        return concatenate([column.expand_dims(1) for column in columns], 1)

    strings_of = _read_strings(table.formats, columns)
    features: list[Value] = []
    for index, found in enumerate(table.formats):
        encoding, column = encoder.encodings[index], columns[index]
        if isinstance(found, LabelFormat) and found.hash_name != "murmur3":
            encoding = _with_new_keys(encoder, index, table.names[index], found)
        if isinstance(found, DateFormat) and found.zone:
            column = columns[index] = on_the_clocks(
                column, found.zone, found.rules_since
            )
        if isinstance(encoding, WordEncoding) and isinstance(found, LabelFormat):
            features += _word_features(encoding, found, strings_of[index])
        elif isinstance(encoding, NumberEncoding) and isinstance(found, NumberFormat):
            cells = column.expand_dims(1)
            if index in strings_of:
                cells = per_distinct(strings_of[index].tidy, partial(numbers_in, found))
            elif found.remark:
                name = column.graph.free_name(f"{names[index]}: {found.remark}")
                remark = column.graph.input(name, float, [ROWS]).expand_dims(1)
                cells = concatenate([cells, remark], 1)
            features += _number_features(encoding, cells)
        elif isinstance(encoding, DateEncoding):
            features += date_features(encoding, column.expand_dims(1))
        elif isinstance(encoding, DurationEncoding):
            seconds = column.expand_dims(1)
            features += time_of_day(seconds) if encoding.is_time_of_day else [seconds]
        else:
            assert encoding is None, f"{encoding} has no twin in ONNX."
    features += [
        ((columns[j] - columns[i]) / DAY).expand_dims(1) for i, j in encoder.gaps
    ]
    return concatenate(features, 1)


def _takes_text(found: Format) -> bool:
    if isinstance(found, NumberFormat):
        return not found.is_amount
    if isinstance(found, IdFormat):
        return not found.holds_numbers
    return isinstance(found, LabelFormat)


def _with_new_keys(
    encoder: TableEncoder, column: int, name: str, found: LabelFormat
) -> WordEncoding:
    """Return an older model's encoding, keyed by the levels that its features name."""
    encoding = levels_in(encoder.encodings[column])
    assert encoding is not None
    texts = ["", *(feature.removeprefix(f"{name}=") for feature in encoder.names)]
    new_key = dict(
        zip(level_keys(texts, found.hash_name), level_keys(texts), strict=True)
    )
    changed = {}
    for field in ("one_hot", "statistics"):
        if (part := getattr(encoding, field)) is None:
            continue
        if not all(key in new_key for key in part.keys):
            raise ValueError(
                "This model was fitted by skrobust 0.2.0, and knows some levels of "
                f"column {quote(name)} only by hashes that an ONNX file does not "
                "compute. Fit it again, without warm_start, and export that."
            )
        changed[field] = replace(part, keys=np.array([new_key[k] for k in part.keys]))
    return WordEncoding(replace(encoding, **changed))


def _holds_numbers(table: TableReader, encoder: TableEncoder) -> bool:
    """Tell whether a matrix of floats can hold the table, its codes included."""
    for index, found in enumerate(table.formats):
        if found.kind == "category":
            names = np.array(encoder.names)[encoder.sources == index]
            shown = {name.partition("=")[2] for name in names} - {"", "blank"}
            if not (shown and all(map(DECIMAL.fullmatch, shown))):
                return False
        elif isinstance(found, NumberFormat):
            if found.remark or not found.is_amount:
                return False
        elif found.kind == "date" or _takes_text(found):
            return False
    return True


def _read_strings(
    formats: Sequence[Format], columns: Sequence[Value]
) -> dict[int, _Cells]:
    """Tidy all columns of strings in one pass, which takes fewer steps."""
    chosen = [
        i for i, f in enumerate(formats) if _takes_text(f) and f.kind != "ignored"
    ]
    if not chosen:
        return {}
    cells = concatenate([_as_text(columns[index]) for index in chosen], 0)
    distinct, inverse, _ = cells.unique()
    tidy = joined = strings.tidied(distinct)
    if all(getattr(formats[index], "folds_spellings", True) for index in chosen):
        joined = strings.plain(tidy, keeps_spaces=False)
        keys = keys_of(strings.as_levels(joined))
    else:
        keys = keys_of(strings.as_codes(tidy))
    n_rows = columns[chosen[0]].size(0)
    read = {}
    for place, index in enumerate(chosen):
        limits = (cells.graph.vector(n_rows * end) for end in (place, place + 1))
        rows = inverse.op("Slice", *limits)
        own, found = keys.take(rows), formats[index]
        if isinstance(found, LabelFormat) and columns[index].dtype != STRING:
            own = _with_fractions(own, columns[index], found)
        read[index] = _Cells(tidy.take(rows), joined.take(rows), own)
    return read


def _with_fractions(keys: Value, column: Value, found: LabelFormat) -> Value:
    """Look codes with decimals up, as onnxruntime writes only eight of their digits."""
    if not found.fractions:
        return keys
    own = found.read(Column("", np.array(found.fractions))).row_keys
    is_equal = column.expand_dims(1).equals(found.fractions).astype(np.int32)
    place = is_equal.op("ArgMax", dtype=np.int64, axis=1, keepdims=False)
    return keys.replace(is_equal.sum(1) > 0, keys.like(own).take(place))


def _as_text(column: Value) -> Value:
    if column.dtype == STRING:
        return column
    # onnxruntime would write only the first eight digits of a whole number.
    whole = column.replace(column.isnan(), 0).astype(np.int64)
    is_whole = whole.astype(float).equals(column)
    return column.astype(STRING).replace(is_whole, whole.astype(STRING))


def _word_features(
    encoding: WordEncoding, found: LabelFormat, cells: _Cells
) -> list[Value]:
    keys, features = cells.keys, []
    if found.distinct_spellings:
        exact = keys_of(cells.tidy)
        keys = keys.replace(exact.index_in(found.distinct_spellings) >= 0, exact ^ -1)
    if encoding.levels:
        features += _level_features(encoding.levels, keys)
        if text := encoding.levels.text:
            features.append(per_distinct(cells.tidy, partial(text_scores, text)))
    if encoding.order is not None:
        rank = keys.index_in(encoding.order.tolist())
        features.append(rank.astype(float).replace(rank < 0, np.nan).expand_dims(1))
    if encoding.tags and len(encoding.tags.keys):
        features.append(per_distinct(cells.joined, partial(_tags, encoding.tags)))
    if encoding.numbers and found.numbers:
        numbers = per_distinct(cells.tidy, partial(numbers_in, found.numbers))
        features += _number_features(encoding.numbers, numbers)
    return features


def _level_features(encoding: LabelEncoding, keys: Value) -> list[Value]:
    features = (
        [indicators(encoding.one_hot, keys)] if len(encoding.one_hot.keys) else []
    )
    if statistics := encoding.statistics:
        places = keys.index_in(statistics.keys.tolist())
        features.append(
            keys.graph.constant(statistics.values).take(places).astype(float)
        )
    return features


def _tags(encoding: TagIndicators, texts: Value) -> Value:
    row = strings.tokens(texts, tokenexp=tag_pattern(encoding.separator))
    places = keys_of(row).index_in(encoding.keys.tolist())
    # What is no known tag has the place -1, which is a last column to be dropped.
    width = len(encoding.keys)
    graph = texts.graph
    zeros = graph.constant(0.0).op("Expand", graph.vector(texts.size(0), width + 1))
    ones = graph.constant(1.0).op("Expand", places.op("Shape"))
    return zeros.op("ScatterElements", places, ones, axis=1).columns(0, width)


def _number_features(encoding: NumberEncoding, cells: Value) -> list[Value]:
    if encoding == NumberEncoding():
        return [cells]
    features, first = [cells.columns(0, encoding.n_numbers)], cells.take(0, axis=1)
    template = cells.take(-1, axis=1)
    if encoding.n_templates > 1:
        is_of = template.expand_dims(1).equals(np.arange(1, encoding.n_templates))
        features.append(is_of.astype(float))
    if encoding.code:
        steps = (
            first.clip(BLANK_STEPS * CODE_STEP, LARGEST_STEPS * CODE_STEP) / CODE_STEP
        )
        steps = steps.op("Round").replace(first.isnan(), BLANK_STEPS)
        keys = steps.astype(np.int64) * TEMPLATE_ROOM
        if encoding.n_templates > 1:
            keys += template.astype(np.int64)
        features += _level_features(encoding.code, keys)
    if encoding.date:
        seconds = stamp_seconds(first, encoding.stamp)
        features += date_features(encoding.date, seconds.expand_dims(1))
    return features
