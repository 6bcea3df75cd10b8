"""Make the manual's table, shown output, sample pages and picture again.

A text block under `<!-- output -->` gets what the Python block before it prints. Under
`<!-- output until Words -->` it ends before the line that starts with those words.
"""

import contextlib
import io
import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parent
ROOT = DOCS.parent
FLATS = Path("examples/flats.csv")
BLOCK = re.compile(
    r"^```python\n(?P<code>.*?)^```"
    r"|^(?P<head><!-- output(?: until (?P<end>[^\n]+))? -->\n+```text\n).*?^```",
    re.DOTALL | re.MULTILINE,
)

PRICE_PER_AREA = {"Old Town": 6200, "Harbour": 4900, "Parkside": 3700, "Mill End": 2600}
#: The wrong prices, by row: a factor that slipped in, or a placeholder.
SLIPS = {2: 10, 90: 10, 203: 10, 517: 10, 48: 0.1, 260: 0.1, 734: 0.1}
PLACEHOLDERS = [130, 355, 661]


def flats(n_rows=800):
    """Invent sales of flats, written down as carelessly as real ones are."""
    rng = np.random.default_rng(0)
    district = pd.Series(rng.choice(list(PRICE_PER_AREA), n_rows))
    area = np.round(rng.lognormal(4.25, 0.33, n_rows)).astype(int)
    floor, days = rng.integers(7, size=n_rows), rng.integers(1095, size=n_rows)
    worth = district.map(PRICE_PER_AREA) * area * (1 + floor / 50) * (1 + days / 6000)
    price = np.round(worth * rng.lognormal(0, 0.06, n_rows), -2)
    price[list(SLIPS)] *= list(SLIPS.values())
    price[PLACEHOLDERS] = 9999
    sold = pd.Series(np.datetime64("2022-01-01") + days).dt.strftime("%d/%m/%Y")
    row = np.arange(n_rows)
    return pd.DataFrame(
        {
            "listing": [f"F-{1000 + number}" for number in row],
            "district": district.mask(row % 37 == 9, district + " "),
            "area": [f"{size} m²" for size in area],
            "floor": np.where(row % 11 == 1, "?", floor.astype(str)),
            "sold": sold.mask(row % 29 == 3),
            "price": price.round().astype(int),
        }
    )


def refresh(page):
    """Run a page's code, write its output into it, and return the names it defined."""
    names, printed = {}, ""

    def refreshed(block):
        nonlocal printed
        if block["code"]:
            with contextlib.redirect_stdout(io.StringIO()) as output:
                exec(block["code"], names)
            printed = output.getvalue()
            return block[0]
        shown = printed
        if block["end"]:
            shown = printed[: printed.index(f"\n{block['end']}")].rstrip() + "\n...\n"
        return f"{block['head']}{shown}```"

    page.write_text(BLOCK.sub(refreshed, page.read_text("utf-8")), "utf-8")
    return names


def draw(predicted, recorded, causes):
    """Draw recorded prices against predicted ones, with the audit's flags."""
    figure = Figure(figsize=(7.2, 3.3), layout="constrained")
    ax, flagged = figure.subplots(), causes.notna()
    ax.loglog(predicted[~flagged], recorded[~flagged], ".", alpha=0.3, label="believed")
    for number, cause in enumerate(sorted(set(causes[flagged]), reverse=True)):
        rows = flagged & (causes == cause)
        label = f"flagged: {cause}"
        ax.plot(predicted[rows], recorded[rows], "C3" + "xs^v"[number], label=label)
    ax.set(xlabel="The model's price", ylabel="The price in the file")
    ax.set_xticks([100_000, 200_000, 400_000, 800_000])
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter("{x:,.0f}")
    ax.minorticks_off()
    ax.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def main():
    flats().to_csv(ROOT / FLATS, index=False, lineterminator="\n")
    with TemporaryDirectory() as folder, contextlib.chdir(folder):
        FLATS.parent.mkdir()
        shutil.copy(ROOT / FLATS, FLATS)
        pages = {
            page.stem: refresh(page)
            for page in [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
            if re.search("^<!-- output", page.read_text("utf-8"), re.MULTILINE)
        }
    for name, result in [
        ("audit", pages["tutorial"]["found"]),
        ("regressor", pages["tutorial"]["report"]),
        ("classifier", pages["reports"]["report"]),
    ]:
        (DOCS / "samples" / f"{name}.html").write_text(result.to_html(), "utf-8")
    model, X, y, cells = (
        pages["README"][name] for name in ("model", "X", "y", "cells")
    )
    causes = cells.to_frame().query("column == 'price'").set_index("row")["cause"]
    figure = draw(model.predict(X), y, causes.reindex(y.index))
    figure.savefig(DOCS / "flats.png", dpi=110)


if __name__ == "__main__":
    main()
