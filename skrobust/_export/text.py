"""Free text in a graph, scored as `TextScores` does it."""

from functools import cache

from skrobust._export.graph import Value, concatenate
from skrobust._export.strings import (
    all_characters,
    characters,
    join,
    murmur,
    tokens,
    translate,
)
from skrobust._table.encode.text import (
    BUCKETS,
    CHARACTERS_FOR_PIECES,
    CHARACTERS_FOR_WORDS,
    PIECE_LENGTHS,
    WORD,
    TextScores,
)


def text_scores(scores: TextScores, texts: Value) -> Value:
    """Return shape (n_texts, n_summaries).

    An entry is a token's place in the flattened matrix of texts by buckets.
    """
    graph = texts.graph
    row = characters(texts).columns(0, CHARACTERS_FOR_WORDS)
    folded = join(translate(row, _case_folding()))
    entries, _, counts = concatenate([_words(folded), *_pieces(folded)], 0).unique()
    rows, buckets = (entries / BUCKETS).expand_dims(1), entries % BUCKETS

    def sums(values: Value, width: int) -> Value:
        zeros = values.like(0).op("Expand", graph.vector(texts.size(0), width))
        places = rows.op("Expand", graph.vector(1, width))
        return zeros.op("ScatterElements", places, values, axis=0, reduction="add")

    idf = graph.constant(scores.idf).take(buckets).astype(float)
    weights = ((counts.astype(float).op("Log") + 1) * idf).expand_dims(1)
    norms = sums(weights * weights, 1).op("Sqrt")
    terms = weights * graph.constant(scores.coefficients).take(buckets).astype(float)
    return sums(terms, scores.coefficients.shape[1]) / norms.replace(norms <= 0, 1)


def _words(texts: Value) -> Value:
    """Return the entries of each text's words, which count once however often used."""
    words = tokens(texts, tokenexp=_word_pattern())
    distinct, inverse, _ = words.reshape(-1).unique()
    n_words = distinct.size(0)
    pairs = _row_numbers(texts) * n_words + inverse.reshape(texts.size(0), -1)
    pairs = _chosen(pairs, ~words.equals("")).unique()[0]
    spaced = distinct.like(" ").followed_by(distinct).followed_by(" ")
    return pairs / n_words * BUCKETS + _buckets(spaced).take(pairs % n_words)


def _pieces(texts: Value) -> list[Value]:
    start = join(characters(texts).columns(0, CHARACTERS_FOR_PIECES))
    row = characters(start.like(" ").followed_by(start).followed_by(" "))
    pieces, entries = row, []
    for length in range(2, max(PIECE_LENGTHS) + 1):
        row = row.pad(1, axis=1).columns(1)
        pieces = pieces.followed_by(row)
        if length in PIECE_LENGTHS:
            found = _row_numbers(texts) * BUCKETS + _buckets(pieces)
            entries.append(_chosen(found, ~row.equals("")))
    return entries


def _buckets(texts: Value) -> Value:
    return murmur(texts).op("Abs") % BUCKETS


def _row_numbers(texts: Value) -> Value:
    return texts.graph.constant(0).op("Range", texts.size(0), 1).expand_dims(1)


def _chosen(values: Value, marks: Value) -> Value:
    return values.op("Compress", marks.reshape(-1))


@cache
def _case_folding() -> dict[str, str]:
    return {c: c.casefold() for c in all_characters() if c != c.casefold()}


@cache
def _word_pattern() -> str:
    """Spell out the ranges of characters that Python takes for parts of a word."""
    runs = WORD.findall(all_characters())
    return f"[{''.join(f'{run[0]}-{run[-1]}' for run in runs)}]+"
