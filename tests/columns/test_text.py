"""Saved models depend on which bucket each word and piece falls in."""

import re

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.feature_extraction import FeatureHasher

from skrobust._table.encode.text import _hash

ODD_TEXT = st.lists(st.sampled_from("ab ß雪🌲\ud800"), max_size=300).map("".join)


def tokens(text):
    text = text.encode(errors="replace").decode()[:20_000].casefold()
    head = f" {text[:200]} "
    pieces = [head[i : i + n] for n in (3, 4) for i in range(len(head) - n + 1)]
    return [f" {word} " for word in set(re.findall(r"\w+", text))] + pieces


@given(st.lists(st.text() | ODD_TEXT, min_size=1))
@example([""])
@example(["", "a", "a a", "word" * 100, "many words " * 2000 + "unread"])
def test_counts_are_those_of_scikit_learns_hasher(texts):
    hasher = FeatureHasher(2**15, input_type="string", alternate_sign=False)
    expected = hasher.transform(map(tokens, texts)).toarray().astype(np.float32)
    assert_array_equal(_hash(texts).toarray(), expected, strict=True)
