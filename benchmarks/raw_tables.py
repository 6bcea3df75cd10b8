"""Our defaults on raw frames, against CatBoost on prepared ones."""

import time
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from protocol import argument_parser, load_frames, measured, run_all, show
from regression import corrupt
from scipy.stats import gmean
from sklearn import metrics

from skrobust import RobustMLPRegressor, WDROClassifier
from skrobust.robustness import wrong_labels

REGRESSION = [
    "airbnb_nyc",
    "ames",
    "beijing_pm25",
    "bigmart_sales",
    "employee_salaries",
    "hotel_rates",
    "king_county",
    "lending_rate",
    "medical_insurance",
    "metro_traffic",
    "nyc_taxi_fare",
    "seoul_bike",
    "used_cars_georgia",
    "used_cars_us",
    "videogame_sales",
]
CLASSIFICATION = [
    "adult",
    "bank_marketing",
    "credit_default",
    "german_credit",
    "hmeq",
    "hotel_bookings",
    "hpc_job_class",
    "lending_club",
    "midwest_survey",
    "online_shoppers",
    "splice",
    "telco_churn",
    "weather_aus",
]
#: Every third table. No default was tuned on these.
SET_ASIDE = REGRESSION[2::3] + CLASSIFICATION[2::3]
OURS = "ours"

# What a careful user would see in the files, and parse for CatBoost.
NUMBERS = {"Levy", "Mileage", "TotalCharges", "milage"}
DATES = {
    "airbnb_nyc": {"last_review": "ISO8601"},
    "employee_salaries": {"date_first_hired": "%m/%d/%Y"},
    "hotel_rates": {"arrival_date": "ISO8601"},
    "king_county": {"date": "ISO8601"},
    "lending_rate": {"issue_month": "%b-%Y"},
    "metro_traffic": {"date_time": "ISO8601"},
    "nyc_taxi_fare": {"pickup": "ISO8601", "dropoff": "ISO8601"},
    "seoul_bike": {"Date": "%d/%m/%Y"},
    "weather_aus": {"Date": "ISO8601"},
}


def prepared(X, name):
    """Numbers parsed, dates as a timestamp and its parts, other text as categories."""
    columns = {}
    for column, cells in X.items():
        if date_format := DATES.get(name, {}).get(column):
            dates = pd.to_datetime(cells, format=date_format)
            columns[column] = (dates - pd.Timestamp(0)).dt.total_seconds()
            for part in ("month", "day", "day_of_week", "hour"):
                columns[f"{column} {part}"] = getattr(dates.dt, part)
        elif pd.api.types.is_numeric_dtype(cells):
            columns[column] = cells
        elif column in NUMBERS:
            digits = cells.str.replace(",", "").str.extract(r"(\d[\d.]*)")[0]
            columns[column] = digits.astype(float)
        else:
            columns[column] = cells.fillna("blank").str.strip().astype(object)
    return pd.DataFrame(columns)


def load(folder, name, scenario, seed):
    task = "regression" if name in REGRESSION else "classification"
    X, X_test, y, y_test = load_frames(folder / "mixed" / task / f"{name}.csv.gz", seed)
    if name in CLASSIFICATION:
        y, y_test = np.split(np.unique([*y, *y_test], return_inverse=True)[1], [len(y)])
    if scenario == "dirty" and name in REGRESSION:
        y = corrupt(X, y, "gross", seed)[1]
    elif scenario == "dirty":
        y = wrong_labels(y, 0.2, random_state=seed)
    return X, X_test, y, y_test


def scores(model, X, X_test, y, y_test):
    start = time.process_time()
    model.fit(X, y)
    record = {"seconds": time.process_time() - start}
    if not hasattr(model, "predict_proba"):
        predicted = model.predict(X_test)
        return record | {
            "MAE": metrics.mean_absolute_error(y_test, predicted),
            "RMSE": metrics.root_mean_squared_error(y_test, predicted),
        }
    chances = model.predict_proba(X_test)
    return record | {
        "log loss": metrics.log_loss(y_test, chances, labels=np.unique(y)),
        "accuracy": 100 * np.mean(chances.argmax(axis=1) == y_test),
    }


def catboost_scores(objective, name, seed, X, X_test, y, y_test):
    X, X_test = prepared(X, name), prepared(X_test, name)
    model = (CatBoostRegressor if objective else CatBoostClassifier)(
        loss_function=objective,
        cat_features=[column for column in X if X[column].dtype == object],
        random_seed=seed,
        thread_count=1,
        verbose=False,
        allow_writing_files=False,
    )
    return scores(model, X, X_test, y, y_test)


def rivals(options, name, scenario, seed, split):
    for objective in options.objectives if name in REGRESSION else [None]:
        measure = partial(catboost_scores, objective, name, seed, *split)
        yield (
            objective or "CatBoost",
            measured(options.cache, (name, scenario, seed, objective), measure),
        )


def measure(options, name, scenario, seed):
    split = load(options.data, name, scenario, seed)
    estimator = RobustMLPRegressor if name in REGRESSION else WDROClassifier
    # Loads the kernel.
    estimator(b_M=1, hidden_layer_sizes=1).fit(np.eye(200), np.arange(200) % 2)
    ours = OURS, scores(estimator(random_state=seed), *split)
    for contender, record in [ours, *rivals(options, name, scenario, seed, split)]:
        yield {"scenario": scenario, "set": name, "contender": contender} | record


def compared(means):
    """Return one row a table: our errors over CatBoost's, and both sides' seconds."""
    ours = means.xs(OURS, level="contender")
    theirs = means.drop(index=OURS, level="contender")
    # CatBoost's default objective if it was run, and else the one that was.
    is_default = theirs.index.get_level_values("contender") != "MAE"
    default = theirs[is_default] if is_default.any() else theirs
    default = default.droplevel("contender")
    table = pd.DataFrame(index=ours.index)
    if "MAE" in ours:
        table["MAE"] = ours["MAE"] / theirs["MAE"].groupby("set").min()
        table["MAE, its default"] = ours["MAE"] / default["MAE"]
        table["RMSE"] = ours["RMSE"] / default["RMSE"]
    else:
        table["log loss"] = ours["log loss"] / default["log loss"]
        table["accuracy, points"] = ours["accuracy"] - default["accuracy"]
    table["seconds"], table["CatBoost's seconds"] = ours["seconds"], default["seconds"]
    return table


def with_summary(table):
    def mean(rows):
        is_ratio = ("MAE", "MAE, its default", "RMSE", "log loss").__contains__
        return {c: gmean(rows[c]) if is_ratio(c) else rows[c].mean() for c in rows}

    aside, is_won = (
        table.index.isin(SET_ASIDE),
        table.filter(regex="MAE|RMSE|log loss") < 1,
    )
    summary = {
        "mean": mean(table),
        "mean, set aside": mean(table[aside]),
        "median": table.median(),
        "median, set aside": table[aside].median(),
        "greatest": table.max(),
        "tables won": is_won.sum(),
        "won, set aside": is_won[aside].sum(),
    }
    return pd.concat([table, pd.DataFrame(summary).T])


if __name__ == "__main__":
    parser = argument_parser(__doc__, REGRESSION + CLASSIFICATION)
    parser.add_argument("--scenarios", nargs="+", default=["clean", "dirty"])
    parser.add_argument("--objectives", nargs="+", default=["RMSE", "MAE"])
    options = parser.parse_args()
    cases = product([options], options.sets, options.scenarios, range(options.seeds))
    results = run_all(measure, cases, options.jobs)
    for (scenario, _), rows in results.groupby(
        ["scenario", results["set"].isin(REGRESSION)]
    ):
        means = rows.drop(columns="scenario").groupby(["set", "contender"]).mean()
        table = compared(means.dropna(axis=1, how="all"))
        show(f"Over CatBoost's, {scenario}", with_summary(table), 3)
