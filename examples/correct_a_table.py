"""Go from a dirty CSV file, through a colleague's workbook, to a better model.

Needs the extra "excel".
"""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd

from skrobust import RobustMLPRegressor, apply_corrections, audit_table

# Write a file of flats, with mistakes in three of its columns.
rng, n_flats = np.random.default_rng(0), 1200
city = rng.choice(["Oslo", "Lima", "Pune"], n_flats)
area = rng.integers(30, 150, n_flats)
rate = pd.Series(city).map({"Oslo": 6000, "Lima": 3000, "Pune": 2000}).to_numpy()
price = np.round(area * rate * rng.lognormal(0, 0.03, n_flats), -2).astype(int)
flats = pd.DataFrame({"city": city, "area": [f"{size} m²" for size in area]})
flats["rooms"], flats["price"] = 1 + area // 30, price
true_table, test = flats[:600], flats[600:]

dirty, rows = true_table.copy(), rng.permutation(600)
dirty.loc[rows[:25], "area"] = [f"{10 * size} m²" for size in area[rows[:25]]]
dirty.loc[rows[25:45], "city"] = [name + name[-1] for name in city[rows[25:45]]]
dirty.loc[rows[45:55], "price"] //= 10
dirty.loc[rows[55:60], "price"] = -999
dirty.to_csv("listings.csv", index=False)

# All that follows would be the same for a file of your own.
table = pd.read_csv("listings.csv")
found = audit_table(table, random_state=0)
print(found)
Path("audit.html").write_text(found.to_html(), encoding="utf-8")
found.to_excel("to_check.xlsx")

# A colleague would now check each line. This one accepts them all.
book = openpyxl.load_workbook("to_check.xlsx")
for answer in book["Findings"]["E"][1:]:
    answer.value = "yes"
book.save("checked.xlsx")

corrected = apply_corrections(table, "checked.xlsx")
corrected.to_csv("corrected.csv", index=False)

# The robust model's predictions resist the mistakes. Its intervals must allow for them.
widths, X_test = {}, test.drop(columns="price")
for name, rows in [("as it came", table), ("corrected", corrected)]:
    model = RobustMLPRegressor(random_state=0)
    model.fit(rows.drop(columns="price"), rows["price"])
    error = np.abs(model.predict(X_test) - test["price"]).mean()
    widths[name] = np.diff(model.predict_interval(X_test, coverage=0.95)).mean()
    print(
        f"The table {name}: error {error:,.0f}, 95% intervals {widths[name]:,.0f} wide"
    )
