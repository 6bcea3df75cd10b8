"""MurmurHash3 of many stretches of one text at once."""

import numpy as np
from numpy.typing import NDArray

_BLOCK = 4
_LOW_BYTES = np.array([2 ** (8 * n) - 1 for n in range(_BLOCK)], dtype=np.uint32)


def murmur_hashes(text: str, starts: NDArray, ends: NDArray) -> NDArray:
    """Return scikit-learn's `murmurhash3_32` of each `text[start:end]`.

    Making those strings, to hash them one by one, takes ten times as long.
    """
    # UTF-8 has no room for half of a surrogate pair, which becomes one "?".
    utf8 = text.encode(errors="replace") + bytes(_BLOCK)
    if not text.isascii():
        (characters,) = (np.frombuffer(utf8, np.int8) >= -64).nonzero()
        starts, ends = characters[starts], characters[ends]
    # The four bytes from each place on, as one number.
    blocks = np.ndarray(len(utf8) - _BLOCK + 1, "<u4", utf8, strides=1).copy()
    lengths = ends - starts
    hashes = np.zeros(len(starts), dtype=np.uint32)
    (unfinished,), n_read = (lengths >= _BLOCK).nonzero(), 0
    scrambled = _scramble(blocks)
    while len(unfinished):
        mixed = hashes[unfinished] ^ scrambled[starts[unfinished] + n_read]
        hashes[unfinished] = _rotate(mixed, 13) * 5 + 0xE6546B64
        n_read += _BLOCK
        unfinished = unfinished[lengths[unfinished] >= n_read + _BLOCK]
    n_left = lengths & (_BLOCK - 1)
    hashes ^= _scramble(blocks[ends - n_left] & _LOW_BYTES[n_left])
    hashes ^= lengths.astype(np.uint32)
    hashes = (hashes ^ hashes >> 16) * 0x85EBCA6B
    hashes = (hashes ^ hashes >> 13) * 0xC2B2AE35
    return (hashes ^ hashes >> 16).view(np.int32)


def _scramble(blocks: NDArray) -> NDArray:
    return _rotate(blocks * 0xCC9E2D51, 15) * 0x1B873593


def _rotate(values: NDArray, bits: int) -> NDArray:
    return values << bits | values >> (32 - bits)
