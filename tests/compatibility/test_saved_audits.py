"""Audits that a release saved open whole. Each .txt is what it printed then."""

import pickle
from pathlib import Path

import pytest
from helpers import names_in_pickle

SAVED = sorted(Path(__file__).with_name("audits").glob("*.pickle"))


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_a_saved_audit_opens_and_is_saved_again_as_plain_data(path):
    loaded = pickle.loads(path.read_bytes())
    assert names_in_pickle(loaded) == {"skrobust.Audit"}
    for found in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert f"{found}\n" == path.with_suffix(".txt").read_text()
        assert ">area</th>" in found.to_html()
        assert found.to_frame()["flagged"].sum() == found.flagged_.sum() > 0
