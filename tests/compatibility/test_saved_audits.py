"""Audits that a release saved open whole. Run this file to add today's format.

Each .txt is what its audit printed then.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skrobust import audit, audit_table

# A script does not get pytest's `pythonpath`.
sys.path.append(str(Path(__file__).parents[1]))

from helpers import names_in_pickle

FOLDER = Path(__file__).with_name("audits")
SAVED = sorted(FOLDER.glob("*.pickle"))


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_a_saved_audit_opens_and_is_saved_again_as_plain_data(path):
    loaded = pickle.loads(path.read_bytes())
    assert names_in_pickle(loaded) == {f"skrobust.{type(loaded).__name__}"}
    for found in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert f"{found}\n" == path.with_suffix(".txt").read_text()
        assert ">area</th>" in found.to_html()
        frame = found.to_frame()
        n_listed = frame["flagged"].sum() if "flagged" in frame else len(frame)
        assert n_listed == found.flagged_.sum() > 0


def save_what_is_missing(prefix):
    """A file that exists is never written again."""
    area = np.arange(40, 160)
    table = pd.DataFrame({"area": area, "size": np.where(area < 100, "small", "large")})
    table["price"] = 3000 * area + 100 * (area % 7)
    table.loc[7, "price"], table.loc[3, "size"] = 1_415_000, "large"
    for name, found in {
        "targets": audit(table[["area"]], table["price"], random_state=0),
        "labels": audit(table[["area"]], table["size"], random_state=0),
        "cells": audit_table(table, random_state=0),
    }.items():
        if not (path := FOLDER / f"{prefix}_{name}.pickle").exists():
            path.write_bytes(pickle.dumps(found, protocol=5))
            path.with_suffix(".txt").write_text(f"{found}\n")


if __name__ == "__main__":
    save_what_is_missing(sys.argv[1])
