"""Go from a CSV file with wrong prices to a list of the rows to correct."""

from pathlib import Path

import numpy as np
import pandas as pd

from skrobust import audit

# Write a file of flats, with four kinds of mistake in its prices.
rng, n_flats = np.random.default_rng(0), 400
city = rng.choice(["Oslo", "Lima", "Pune"], n_flats)
area, days = rng.integers(30, 150, n_flats), rng.integers(1000, size=n_flats)
rate = pd.Series(city).map({"Oslo": 6000, "Lima": 3000, "Pune": 2000}).to_numpy()
true_price = np.round(
    area * rate * (1 + days / 4000) * rng.lognormal(0, 0.06, n_flats), -2
)
price = true_price.copy()
price[[11, 90, 203, 317]] *= 10
price[[48, 260]] /= 10
price[[130, 131, 355]] = 9999
price[77] *= -1
price[300] = np.nan
pd.DataFrame(
    {
        "listing": [f"flat-{number}" for number in range(n_flats)],
        "city": city,
        "area": [f"{size} m2" for size in area],
        "sold": np.datetime64("2022-01-01") + days,
        "floor": rng.choice(["1", "2", "3", "4", "?", ""], n_flats),
        "price": price,
    }
).to_csv("flats.csv", index=False)

# All that follows would be the same for a file of your own.
table = pd.read_csv("flats.csv", index_col="listing")
found = audit(table.drop(columns="price"), table["price"], random_state=0)
print(found)

to_correct = found.to_frame().query("flagged").sort_values("score", ascending=False)


def as_text(cell):
    """A spreadsheet would run a text such as "=1+1" as a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@"))
    return f"'{cell}" if is_formula else cell


to_correct.reset_index().map(as_text).rename(columns=as_text).to_csv(
    "to_correct.csv", index=False
)
Path("audit.html").write_text(found.to_html(), encoding="utf-8")
print(f"\nto_correct.csv lists {len(to_correct)} rows, and audit.html shows them.")
