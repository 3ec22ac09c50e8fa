"""Train from Parquet files that are several times as large as the workers' memory. It needs `fastml[dask]`.

python examples/out_of_core.py [number of files, 50 MB each] [megabytes for each of two workers]
"""

import sys
import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

from fastml.cluster import KMeans
from fastml.decomposition import PCA
from fastml.linear_model import LogisticRegression

ROWS, COLUMNS = 200_000, [f"x{number}" for number in range(30)]


def write(folder: Path, n_files: int) -> None:
    rng = np.random.default_rng(0)
    for number in range(n_files):
        frame = pd.DataFrame(rng.standard_normal((ROWS, len(COLUMNS))), columns=COLUMNS)
        frame["x0"] += 8 * (number % 3)
        frame["sold"] = 2 * frame.x1 - frame.x2 + rng.logistic(size=ROWS) > 0
        frame.to_parquet(folder / f"{number:04}.parquet", compression=None, use_dictionary=False)


def main(n_files: int = 100, megabytes: int = 900) -> None:
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": f"{megabytes}MB"}
    with tempfile.TemporaryDirectory() as folder, Client(n_workers=2, threads_per_worker=1, **options):
        write(Path(folder), n_files)
        size = sum(path.stat().st_size for path in Path(folder).iterdir())
        print(f"{n_files * ROWS:,} rows in {size / 1e6:,.0f} MB, for two workers of {megabytes} MB")
        table = dd.read_parquet(folder)
        X, y = table[COLUMNS], table.sold
        for model, show in [
            (LogisticRegression(), lambda model: f"first weights {model.coef_[0, :4].round(2)}"),
            (PCA(2), lambda model: f"variances {model.explained_variance_.round(1)}"),
            (KMeans(3, random_state=0), lambda model: f"centres at {np.sort(model.cluster_centers_[:, 0]).round(1)}"),
        ]:
            began = time.perf_counter()
            print(f"{type(model).__name__}: {show(model.fit(X, y))} in {time.perf_counter() - began:.0f} s")
        print("rows in the first cluster:", (model.predict(X) == 0).sum().compute())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
