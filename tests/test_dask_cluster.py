"""On a real cluster of two worker processes, on the loopback address."""

import os
import re
from pathlib import Path

import dask.array as da
import dask.bag as db
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from processes import finish, start_python
from sklearn.base import clone
from spread import CUTS, beside, named, spread
from test_dask import CASES, WORDS, X, assert_same_model

from fastml.ensemble import RandomForestClassifier
from fastml.frequent_patterns import frequent_itemsets
from fastml.linear_model import Ridge

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")


def start_cluster(**options):
    return LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        memory_limit="3GB",
        **options,
    )


@pytest.fixture(scope="module")
def on_cluster():
    with start_cluster() as cluster, Client(cluster) as client:
        yield client


def test_fits_and_answers(on_cluster):
    for form in ("persisted", "frame"):
        for model, rows, y in CASES.values():
            found = clone(model).fit(spread(rows, form), None if y is None else beside(y, form))
            assert_same_model(found, clone(model).fit(named(rows) if form == "frame" else rows, y))
    forest = RandomForestClassifier(6, random_state=0).fit(spread(X, "unknown"), WORDS)
    assert_array_equal(forest.predict(spread(X, "array")).compute(), forest.predict(X))
    baskets = [[n % 2, 2 + n % 3, 5 + n % 6] for n in range(60)]
    assert dict(frequent_itemsets(db.from_sequence(baskets, npartitions=4), 0.1)) == dict(
        frequent_itemsets(baskets, 0.1)
    )


@pytest.mark.parametrize("name", ["k-means", "softmax"])
def test_a_worker_that_is_lost_during_a_fit_changes_nothing(name, on_cluster, tmp_path):
    def read(block, block_id=None):
        """The third read of one partition kills its worker."""
        if block_id[0] == 2:
            with open(tmp_path / "reads", "a") as reads:
                print(os.getpid(), file=reads)
            if len((tmp_path / "reads").read_text().split()) == 3:
                os._exit(1)
        return block

    model, rows, y = CASES[name]
    found = clone(model).fit(da.from_array(rows, (CUTS, -1)).map_blocks(read, meta=rows[:0]), y)
    readers = (tmp_path / "reads").read_text().split()
    assert len(readers) > 3
    assert readers[2] not in readers[3:]
    assert_same_model(found, clone(model).fit(rows, y))
    on_cluster.wait_for_workers(2, timeout=120)


def test_the_model_reaches_each_worker_once(on_cluster, tmp_path):
    class Logged(Ridge):
        def __setstate__(self, state):
            with open(tmp_path / "loads", "a") as loads:
                print(os.getpid(), file=loads)
            Ridge.__setstate__(self, state)

    model = Logged().fit(X, X[:, 0])
    assert_allclose(model.predict(da.from_array(X, (30, -1))).compute(), model.predict(X))
    loads = (tmp_path / "loads").read_text().split()
    assert 1 <= len(loads) == len(set(loads))


def test_workers_that_start_together_compile_into_one_empty_cache(tmp_path):
    model, rows, y = CASES["gaussian"]
    expected = clone(model).fit(rows, y)
    with start_cluster(env={"FASTML_CACHE_DIR": str(tmp_path)}) as cluster, Client(cluster):
        assert_same_model(clone(model).fit(da.from_array(rows, (100, -1)), y), expected)
    assert any(path.is_file() for path in tmp_path.rglob("*"))


def test_the_example():
    output = finish(start_python(None, Path(__file__).parent.parent / "examples" / "out_of_core.py", 3, 2000))
    centres = re.search(r"centres at \[(.*)\]", output)[1].split()
    assert list(map(float, centres)) == [0, 8, 16]
