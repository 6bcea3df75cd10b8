"""A graph's inputs, and their way to the features that `TableEncoder` makes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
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
from skrobust._table.parse.durations import DAY, DurationFormat
from skrobust._table.parse.labels import IdFormat, LabelFormat, level_keys, tag_pattern
from skrobust._table.parse.numbers import NumberFormat
from skrobust._table.parse.reader import Format
from skrobust._table.parse.spelling import DECIMAL

ROWS = "rows"


class _Cells(NamedTuple):
    """A column of strings: tidy, in lower case without spaces, and keyed."""

    tidy: Value
    joined: Value
    keys: Value


def read_features(feature_maps: Sequence[FeatureMap]) -> list[Value]:
    """Start a graph, and return the matrix of features of each model that it holds."""
    names = feature_maps[0].column_names
    if feature_maps[0].reader.names is None and all(map(_holds_numbers, feature_maps)):
        X = Graph(["X"]).input("X", float, [ROWS, len(names)])
        if not any(each.encoder for each in feature_maps):
            return [X] * len(feature_maps)
        columns = [X.take(index, axis=1) for index in range(len(names))]
    else:
        graph, columns = Graph(names), []
        for index, name in enumerate(names):
            formats = [_formats(each)[index] for each in feature_maps]
            dtype = STRING if _need_text(name, formats) else float
            # To ONNX, an empty name means that there is no input.
            columns.append(
                graph.input(name or graph.free_name(f"x{index}"), dtype, [ROWS])
            )

    @cache
    def remark_input(index: int, remark: str) -> Value:
        graph = columns[index].graph
        return graph.input(graph.free_name(f"{names[index]}: {remark}"), float, [ROWS])

    return [_features(each, list(columns), remark_input) for each in feature_maps]


def _features(
    feature_map: FeatureMap,
    columns: list[Value],
    remark_input: Callable[[int, str], Value],
) -> Value:
    table, encoder = feature_map.reader.table, feature_map.encoder
    strings_of = _read_strings(_formats(feature_map), columns)
    if table is None or encoder is None:
        blocks = [column.expand_dims(1) for column in columns]
        for index, text in strings_of.items():
            blocks[index] = per_distinct(text.tidy, partial(numbers_in, NumberFormat()))
        return concatenate(blocks, 1)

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
                remark = remark_input(index, found.remark).expand_dims(1)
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


def _formats(feature_map: FeatureMap) -> Sequence[Format]:
    table, n_columns = feature_map.reader.table, feature_map.reader.row_shape[0]
    return table.formats if table else [NumberFormat()] * n_columns


def _need_text(name: str, formats: Sequence[Format]) -> bool:
    """Tell whether a column is sent as strings, to models that may read it apart.

    A calibrator's folds do, if only some of them met a rare cell such as ">20".
    """
    used = [found for found in formats if found.kind != "ignored"] or formats[:1]
    meanings: set[tuple[object, ...]] = set()
    for found in used:
        if isinstance(found, DateFormat):
            meanings.add(("date", bool(found.zone)))
        elif isinstance(found, DurationFormat):
            meanings.add(("duration", found.is_time_of_day))
        elif isinstance(found, NumberFormat) and found.is_amount:
            meanings.add(("number", frozenset(found.index_of), found.unit))
        else:
            meanings.add(("text",))
    if len(meanings) == 1:
        return _takes_text(used[0])
    if all(isinstance(found, NumberFormat | LabelFormat) for found in used):
        return True
    raise ValueError(
        f"The calibrator's folds read column {quote(name)} in ways that cannot share "
        "one input. State its kind in column_kinds, or calibrate with ensemble=False."
    )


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


def _holds_numbers(feature_map: FeatureMap) -> bool:
    """Tell whether a matrix of floats can hold the table, its codes included."""
    table, encoder = feature_map.reader.table, feature_map.encoder
    if table is None or encoder is None:
        return True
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
        index
        for index, found in enumerate(formats)
        if found.kind != "ignored"
        and (_takes_text(found) or columns[index].dtype == STRING)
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
