"""Run a search on a Dask cluster. For a remote one, give the Client its address."""

from dask.distributed import Client, LocalCluster
from joblib import parallel_config
from sklearn.datasets import load_diabetes
from sklearn.model_selection import GridSearchCV

from skrobust import RobustMLPRegressor

if __name__ == "__main__":
    X, y = load_diabetes(return_X_y=True)
    model = RobustMLPRegressor(hidden_layer_sizes=(32, 32), random_state=0)
    search = GridSearchCV(model, {"b_M": [1, 2, 4]}, cv=2)
    print("serial ", search.fit(X, y).cv_results_["mean_test_score"])

    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster), parallel_config(backend="dask"):
        search.set_params(n_jobs=-1).fit(X, y)
    print("on Dask", search.cv_results_["mean_test_score"])
