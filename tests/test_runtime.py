"""The parallel launch, thread limits, progress bars and Ctrl-C."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numba
import numpy as np
import pytest
from processes import finish, run_python, start_python

import fastml
from fastml._kernels.primitives.collectors import Collector
from fastml._runtime.launch import claim, join, parallel
from fastml._runtime.stages import ends_stage, next_block, open_stage, staged
from fastml._runtime.threads import allowed_threads, thread_count
from fastml.cluster import KMeans, MiniBatchKMeans


@parallel
def count_visits(team, visits, threads):
    thread = join(team)
    for block in claim(team):
        visits[block] += 1
        threads[block] = thread


@parallel
def fail_at(team, bad_block):
    join(team)
    for block in claim(team):
        if block == bad_block:
            raise IndexError


@staged
def shrink(team, stages, visits, sums, stage):
    """Each stage has one block fewer, and notes what it finds done at its end."""
    join(team)
    while True:
        block = next_block(stages)
        if block < 0:
            return
        visits[block] += 1
        if ends_stage(stages):
            for count in visits:
                sums[stage[0]] += count
            stage[0] += 1
            open_stage(stages, len(visits) - stage[0])


@pytest.mark.parametrize("n_blocks", [1, 2, 501])
@pytest.mark.parametrize("nanoseconds", [1, 1e6], ids=["serial", "parallel"])
def test_a_stage_ends_when_each_of_its_blocks_has_run_once(n_blocks, nanoseconds):
    visits, sums = np.zeros((2, n_blocks), np.int64)
    shrink(n_blocks, nanoseconds, visits, sums, np.zeros(1, np.int64))
    sizes = np.arange(n_blocks, 0, -1)
    assert visits.tolist() == sizes.tolist()
    assert sums.tolist() == sizes.cumsum().tolist()


@pytest.mark.parametrize("n_blocks", [0, 1, 2, 1001])
@pytest.mark.parametrize("nanoseconds", [1, 1e6, 1e13], ids=["serial", "one round", "many rounds"])
def test_each_block_runs_once(n_blocks, nanoseconds):
    visits, threads = np.zeros((2, n_blocks), np.int64)
    count_visits(n_blocks, nanoseconds, visits, threads)
    assert visits.tolist() == [1] * n_blocks
    assert set(threads) <= set(range(thread_count()))


def test_a_failure_in_a_thread_reaches_the_caller():
    with pytest.raises((RuntimeError, IndexError)):
        fail_at(100, 1e6, 57)


def test_limits_nest_and_end():
    everything = allowed_threads()
    with fastml.thread_limit(1), fastml.thread_limit(64):
        assert thread_count() == 1
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(thread_count).result() == everything
    for n, expected in [(None, everything), (-1, everything), (-2, max(1, everything - 1)), (-999, 1)]:
        with fastml.thread_limit(n):
            assert thread_count() == expected
    with pytest.raises(KeyError), fastml.thread_limit(1):
        raise KeyError
    assert thread_count() == everything


def test_one_limit_object_serves_several_threads():
    limit, barrier = fastml.thread_limit(1), threading.Barrier(2)

    def use(_):
        with limit, limit:
            barrier.wait(60)
            inside = thread_count()
        return inside, thread_count()

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(use, range(2))) == [(1, allowed_threads())] * 2


@pytest.mark.parametrize("n", [0, 1.5, "2"])
def test_bad_limits(n):
    with pytest.raises(ValueError, match="non-zero integer"):
        fastml.thread_limit(n)


@pytest.mark.parametrize("variable", ["OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "LOKY_MAX_CPU_COUNT"])
def test_the_environment_limits_threads(variable):
    assert run_python("from fastml._runtime.threads import *; print(thread_count())", **{variable: 1}) == "1"


# Eight threads, whatever the machine has.
JOB = """
    import hashlib, multiprocessing, os
    from concurrent.futures import ThreadPoolExecutor
    import joblib, numpy as np
    joblib.cpu_count = lambda: 8

    def job(limit=None):
        import fastml
        X = np.random.default_rng(0).normal(size=(20_000, 16))
        with fastml.thread_limit(limit):
            model = fastml.cluster.KMeans(20, max_iter=5, random_state=0).fit(X)
            found = fastml.neighbors.NearestNeighbors().fit(X[:, :3]).kneighbors(X[:2000, :3])
            results = model.cluster_centers_, model.labels_, np.float64(model.inertia_), *found, model.transform(X)
            for rows, k in ((X[:, :4], 5), (X.reshape(2500, 128), 48)):
                results += (fastml.cluster.KMeans(k, max_iter=9, random_state=0).fit(rows).cluster_centers_,)
            weights, tree = np.abs(X[:, 15]), fastml.tree.DecisionTreeRegressor(max_features=8, random_state=0)
            results += tree.fit(X, X[:, 0] * X[:, 1], weights).tree_.threshold, tree.predict(X + 0.1)
            results += (fastml.information.information_gain(X.round(), X[:, 0] > X[:, 1], sample_weight=weights),)
        return hashlib.sha256(b"".join(result.tobytes() for result in results)).hexdigest()
"""


@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_the_same_bits_under_any_thread_count_threads_fork_and_joblib(layer):
    script = """
    digests = [job(limit) for limit in (None, 1, 2, 3)]
    with ThreadPoolExecutor(4) as threads:
        digests += threads.map(job, [None] * 8)
    with multiprocessing.get_context("fork").Pool(2) as processes:
        digests += processes.map(job, [None] * 4)
    digests += joblib.Parallel(2)(joblib.delayed(job)() for _ in range(2))
    print(len(digests), len(set(digests)))
    """
    assert run_python(JOB + script, NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS=8, OMP_NUM_THREADS=None) == "18 1"


def test_a_fork_of_a_process_that_used_numba_threads_but_not_fastml():
    script = """
    import numba
    numba.njit(parallel=True)(lambda x: x + 1)(np.zeros(1000))
    child = multiprocessing.get_context("fork").Process(target=job)
    child.start()
    child.join()
    print(child.exitcode)
    """
    assert run_python(JOB + script, NUMBA_NUM_THREADS=8, OMP_NUM_THREADS=None) == "0"


def test_ctrl_c_stops_a_search_that_would_take_hours_and_leaves_the_model_usable():
    process = start_python("""
        import signal, numpy as np
        from fastml.neighbors import NearestNeighbors
        signal.signal(signal.SIGINT, signal.default_int_handler)
        X = np.random.default_rng(0).normal(size=(300_000, 32))
        model = NearestNeighbors(p=1.5).fit(X)
        before = model.kneighbors(X[:12])[1]
        try:
            print("searching", flush=True)
            model.kneighbors(X)
        except KeyboardInterrupt:
            print("stopped", np.array_equal(model.kneighbors(X[:12])[1], before))
    """)
    assert process.stdout.readline() == "searching\n"
    threading.Timer(1, process.send_signal, [signal.SIGINT]).start()
    assert finish(process) == "stopped True"


@pytest.mark.parametrize("estimator", [KMeans, MiniBatchKMeans])
def test_verbose_shows_progress_bars_and_silence_is_the_default(estimator, rng, capsys):
    X = rng.normal(size=(200, 2))
    estimator(3).fit(X)
    assert capsys.readouterr() == ("", "")
    estimator(3, verbose=True).fit(X)
    assert f"{estimator.__name__}: seeding: 100%" in capsys.readouterr().err


def test_importing_the_package_loads_nothing_heavy():
    assert (
        run_python("import sys, fastml; print({'numpy', 'numba', 'sklearn', 'joblib'} & set(sys.modules))") == "set()"
    )


def test_a_protocols_method_hides_no_field_of_another_tuple():
    class Bounded(NamedTuple):
        limit: float  # the collectors have a method of this name

    assert hasattr(Collector, "limit")
    assert numba.njit(lambda bounded: bounded.limit + 1)(Bounded(2.0)) == 3
