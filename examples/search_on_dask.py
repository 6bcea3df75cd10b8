"""Run a search on a Dask cluster. For a remote one, give the Client its address."""

import numpy as np
import pandas as pd
from dask.distributed import Client, LocalCluster
from joblib import parallel_config
from sklearn.model_selection import GridSearchCV

from skrobust import WDROClassifier
from skrobust.robustness import make_corruption_scorer

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    age, driven = rng.uniform(0, 15, 300), rng.integers(1000, 200_000, 300)
    words = ["clean", "rusty", "red", "blue", "estate", "van", "coupe", "diesel"]
    X = pd.DataFrame(
        {
            "age": np.where(rng.random(300) < 0.05, np.nan, age),
            "driven": [f"{km} km" for km in driven],
            "dealer": rng.choice([f"D{number}" for number in range(30)], 300),
            "title": [" ".join(rng.choice(words, 3)) for _ in range(300)],
            "listed": pd.date_range("2024-01-01", periods=300).astype(str),
        }
    )
    y = np.where(age + driven / 20_000 > 12, "cheap", "dear")
    model = WDROClassifier((32, 32), early_stopping=True, random_state=0)
    scoring = make_corruption_scorer("gaussian", 0.3, scoring="neg_log_loss")
    search = GridSearchCV(model, {"b_M": [1, 4]}, scoring=scoring, cv=2, refit=False)
    serial = search.fit(X, y).cv_results_["mean_test_score"]
    print("serial ", serial)

    # Each worker is a process that takes some seconds to import torch.
    cluster = LocalCluster(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as client, parallel_config(backend="dask"):
        on_dask = search.set_params(n_jobs=-1).fit(X, y).cv_results_["mean_test_score"]
        tasks = client.run(lambda dask_worker: dask_worker.state.executed_count)
    print("on Dask", on_dask)
    print("tasks run by each worker:", list(tasks.values()))
