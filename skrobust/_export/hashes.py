"""Hashes of strings in a graph.

A model knows its levels only by their keys, so the graph must compute those too.
"""

import math

import numpy as np

from skrobust._export.graph import Value, concatenate
from skrobust._export.strings import characters, matches

# BLAKE2b's constants, as RFC 7693 defines them: the first bits of the fractions of the
# square roots of eight primes, and the order in which each round reads a block.
_START = np.array(
    [math.isqrt(prime << 128) % 2**64 for prime in (2, 3, 5, 7, 11, 13, 17, 19)],
    dtype=np.uint64,
)[:, None]
_ORDERS = [
    [int(digit, 16) for digit in order]
    for order in (
        *("0123456789abcdef", "ea489fd61c02b753", "b8c052fdae367194"),
        *("7931dcbe265a40f8", "905724afe1bc683d", "2c6a0b834d75fe19"),
        *("c51fed4a0763928b", "db7ec13950f4862a", "6fe9b308c2d714a5"),
        *("a2847615fb9e3cd0", "0123456789abcdef", "ea489fd61c02b753"),
    )
]
# No key, and a digest of 8 bytes.
_PARAMETERS = 0x01010008
_BLOCK_BYTES, _WORD_BYTES = 128, 8
_LONGEST_CHARACTER = 4


def murmur(texts: Value) -> Value:
    """Return the signed 32-bit MurmurHash3, as scikit-learn's hashers use it."""
    hashes = texts.op("com.microsoft.MurmurHash3", dtype=np.int32, seed=0, positive=0)
    return hashes.astype(np.int64)


def blake2b_keys(texts: Value) -> Value:
    """Return the keys that `LabelFormat.read` gives these texts."""
    blocks, lengths = _blocks(texts)
    last = (lengths - 1).at_least(0) / _BLOCK_BYTES

    def absorb(index: Value, state: Value) -> list[Value]:
        n_read = lengths.at_most((index + 1) * _BLOCK_BYTES)
        state = _compress(state, blocks.take(index), n_read, last.equals(index))
        return [state, state.take(0).astype(np.int64)]

    graph, first = texts.graph, _START.copy()
    first[0] ^= _PARAMETERS
    start = graph.constant(first).op("Expand", graph.vector(1, texts.size(0)))
    _, digests = graph.loop(blocks.size(0), absorb, start)
    return digests.op("GatherElements", last.expand_dims(0), axis=0).take(0)


def _compress(state: Value, block: Value, n_read: Value, is_last: Value) -> Value:
    """Mix 16 words into a state of 8. Each text is a column."""

    def one_round(index: Value, *rows: Value) -> list[Value]:
        a, b, c, d = rows
        # By columns and then by diagonals, each with two words for each of four lanes.
        orders = index.like(np.reshape(_ORDERS, (-1, 2, 4, 2))).take(index)
        for half, turn in enumerate((1, -1)):
            for word, (first, second) in enumerate([(32, 24), (16, 63)]):
                a = a + b + block.take(orders.take(half).take(word, axis=1))
                d = _rotate(d ^ a, first, 64)
                c = c + d
                b = _rotate(b ^ c, second, 64)
            b, c, d = (
                row.take(np.roll(range(4), -turn * lanes))
                for lanes, row in enumerate([b, c, d], start=1)
            )
        return [a, b, c, d]

    count, flag = n_read.astype(np.uint64), is_last.astype(np.uint64) * (2**64 - 1)
    marks = count * [[1], [0], [0], [0]] + flag * [[0], [0], [1], [0]]
    a, b, c, d = state.graph.loop(
        len(_ORDERS),
        one_round,
        state.take([0, 1, 2, 3]),
        state.take([4, 5, 6, 7]),
        marks * 0 + _START[:4],
        marks ^ _START[4:],
    )
    return state ^ concatenate([a ^ c, b ^ d], 0)


def _blocks(texts: Value) -> tuple[Value, Value]:
    """Return UTF-8 as words of shape (n_blocks, 16, n_texts), and each text's bytes."""
    row = characters(texts)
    distinct, inverse, _ = row.reshape(-1).unique()
    octets, is_used = (
        table.take(inverse).reshape(row.size(0), -1) for table in _utf8(distinct)
    )
    places = (is_used.running_count() - 1).at_least(0)
    lengths = is_used.sum(1)
    n_blocks = places.op("ReduceMax", keepdims=False) / _BLOCK_BYTES + 1
    shape = texts.graph.vector(row.size(0), n_blocks * (_BLOCK_BYTES // _WORD_BYTES))
    shifts = (places % _WORD_BYTES * 8).astype(np.uint64)
    bits = (octets * is_used).astype(np.uint64).op("BitShift", shifts, direction="LEFT")
    words = lengths.like(0).op("Expand", shape)
    words = words.op(
        "ScatterElements",
        places / _WORD_BYTES,
        bits.astype(np.int64),
        axis=1,
        reduction="add",
    )
    blocks = words.astype(np.uint64).op("Transpose").reshape(n_blocks, -1, row.size(0))
    return blocks, lengths


def _utf8(letters: Value) -> tuple[Value, Value]:
    """Return four bytes for each character, and 1 for those that belong to it.

    No operator gives a string's bytes. But of four bytes, MurmurHash3 can be undone.
    """
    widths = letters.graph.constant(0)
    for width in range(1, _LONGEST_CHARACTER + 1):
        widths = widths.replace(matches(letters, rf"\C{{{width}}}"), width)
    padding = [" " * n for n in range(_LONGEST_CHARACTER, -1, -1)]
    word = _undo_murmur(murmur(letters.followed_by(letters.like(padding).take(widths))))
    places = np.arange(_LONGEST_CHARACTER)
    octets = word.expand_dims(1) / 256**places % 256
    return octets, (widths.expand_dims(1) > places).astype(np.int64)


def _undo_murmur(hashes: Value) -> Value:
    def divide(x: Value, factor: int) -> Value:
        return x * pow(factor, -1, 2**32) % 2**32

    def unshift(x: Value, bits: int) -> Value:
        mixed = x
        for shift in range(bits, 32, bits):
            x ^= mixed / 2**shift
        return x

    x = unshift((hashes % 2**32).astype(np.uint64), 16)
    x = unshift(divide(x, 0xC2B2AE35), 13)
    x = unshift(divide(x, 0x85EBCA6B), 16) ^ _LONGEST_CHARACTER
    x = _rotate(divide(x - 0xE6546B64, 5), 13, 32) % 2**32
    x = _rotate(divide(x, 0x1B873593), 15, 32)
    return divide(x, 0xCC9E2D51).astype(np.int64)


def _rotate(x: Value, bits: int, width: int) -> Value:
    """Rotate to the right. Any bits above `width` are left for the caller to drop."""
    right = x.op("BitShift", x.like(bits), direction="RIGHT")
    return right ^ x.op("BitShift", x.like(width - bits), direction="LEFT")
