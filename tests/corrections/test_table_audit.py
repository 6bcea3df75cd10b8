"""What a `TableAudit` shows, and how it is saved."""

import pickle
import re
from html import unescape

import numpy as np
import pandas as pd
import pytest
from helpers import names_in_pickle
from table_audits import audit_with, flats

from skrobust import TableAudit

PRINTED = """\
Audit of 30 rows and 4 columns
2 of the 90 cells that were checked (2.2%) look wrong, in 2 rows.

column  suspect  likely causes
city    1        a typo (1)
price   1        a typo (1)

- Nothing was found in area.
- Not checked: rating.
- These rows are copies. (Rows F1, F2)

The suspect cells, worst first:
row  column  recorded   suggested  score  likely cause
F4   price   1,040,000  104,000    >99%   a typo
F3   city    Olso       Oslo       75%    a typo"""


@pytest.fixture
def found():
    table, findings, _ = flats()
    table.index = [f"F{row}" for row in range(30)]
    found = audit_with(table, findings[:2], [("These rows are copies.", (1, 2))])
    found.scores_[:, 3] = np.nan
    return found


def text_of(page):
    body = page.partition('<div class="skrobust">')[2]
    return " ".join(
        unescape(re.sub("<[^>]*>", " ", re.sub("</?span>", "", body))).split()
    )


def test_printing(found):
    assert str(found) == PRINTED
    assert "None of the 120 cells" in str(audit_with(flats()[0], []))


def test_the_page_opens_with_the_columns_and_numbers_rows_as_the_workbook(found):
    text = text_of(found.to_html())
    parts = ["2 of the 90", "city 1 30 a typo (1) Olso → Oslo", "(Rows 3, 4)"]
    parts += ["6 price 1,040,000 104,000 >99% a typo F4 Lima 44 m²"]
    places = list(map(text.index, parts))
    assert places == sorted(places)
    assert "F4 price 1,040,000" in text_of(found._repr_html_())
    assert "<html" not in found._repr_html_()


def test_years_and_codes_have_no_separators_and_unseen_faults_show():
    cells = {"built": [2014, 1990], "zip": [98103, 1], "size": [2014, 900]}
    table = pd.DataFrame(cells | {"city": ["Oslo ", "Oslo"]})
    findings = [(0, j, None) for j in range(4)]
    text = text_of(audit_with(table, findings).to_html())
    assert re.findall(r'\(1\) (\S+|".*") → \(blank\)', text) == [
        *("2014", "98103", "2,014", '"Oslo "')
    ]


def test_users_text_stays_text():
    marked = "<b>$1 & $2</b>"
    table = pd.DataFrame(
        {"<i>": [marked], "<s>": ["<a>"]}, pd.Index(["<u>"], name="<q>")
    )
    found = audit_with(table, [(0, 0, "<em>")], [("<img>",)])
    for page in (found.to_html(), found._repr_html_()):
        assert not re.search("<(b|i|s|a|u|q|em|img|script)>", page)
        shown = [marked, "<i>", "<s>", "<a>", "<u>", "<em>", "<img>"]
        assert all(text in text_of(page) for text in shown)


def test_a_large_audit_shows_its_worst_cells():
    found = audit_with(np.ones((1500, 99)), [(row, row % 50, 2) for row in range(1500)])
    assert "The worst 1,000 of 1,500 suspect cells" in found.to_html()
    assert len(found.to_html()) < 300_000
    assert len(str(found).splitlines()) < 60


def test_a_pickle_is_plain_data_with_a_format(found):
    names = {name for name in names_in_pickle(found) if name.startswith("skrobust")}
    assert names == {"skrobust.TableAudit"}
    assert str(pickle.loads(pickle.dumps(found))) == PRINTED
    with pytest.raises(ValueError, match="Upgrade skrobust"):
        TableAudit.__new__(TableAudit).__setstate__(
            found.__getstate__() | {"_format_version": 99}
        )
