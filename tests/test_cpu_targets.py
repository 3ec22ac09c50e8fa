"""`test_primitives.py` at each vector width, and with bounds checks."""

import platform
from pathlib import Path

import pytest
from processes import run_python

from fastml._runtime.compile import CPU_FEATURES

SSE2 = "sse,sse2"
AVX2 = SSE2 + ",sse4.2,avx,avx2,fma,bmi,bmi2,popcnt"
AVX512 = AVX2 + ",avx512f,avx512bw,avx512dq,avx512vl"
TARGETS = {
    "sse2": (128, SSE2),
    "avx2": (256, AVX2),
    "avx512": (512, AVX512),
    "avx512-vnni": (512, AVX512 + ",avx512vnni"),
    "avx-vnni": (256, AVX2 + ",avxvnni"),
}
each_x86_target = pytest.mark.parametrize(("bits", "features"), TARGETS.values(), ids=TARGETS)
RUN_TESTS = "import pytest, sys; sys.exit(pytest.main(['-q', '-p', 'no:cacheprovider', *sys.argv[1:]]))"


def run_primitive_tests(prelude="", *options, **environment):
    output = run_python(prelude + RUN_TESTS, Path(__file__).with_name("test_primitives.py"), *options, **environment)
    return output.splitlines()[-1]


def target(features):
    return {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": ",".join(f"+{name}" for name in features.split(","))}


@each_x86_target
def test_a_target_that_this_cpu_runs(bits, features, tmp_path):
    if not CPU_FEATURES.issuperset(features.split(",")):
        pytest.skip("this CPU cannot run it")
    checks = 1 if bits == 128 else None  # padding is shortest here
    settings = {"EXPECTED_VECTOR_BITS": bits, "NUMBA_BOUNDSCHECK": checks, **target(features)}
    only = ("-k", "width or codes or tile") if "vnni" in features else ()  # all else is as without it
    assert "passed" in run_primitive_tests("", *only, FASTML_CACHE_DIR=tmp_path, **settings)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="compiles for x86")
@each_x86_target
def test_the_tile_compiles_to_the_targets_instructions(bits, features, tmp_path):
    """Nothing is run, so this holds on any x86 CPU."""
    script = """
        import numba, numpy as np
        from fastml._kernels.primitives.tile import Products, tile
        def multiply(rows, panel, out):
            tile(Products(), rows, None, 0, panel, out)
        for dtype in (numba.int32, numba.float32):
            compiled = numba.njit((dtype[:, ::1],) * 3)(multiply)
            print(compiled.inspect_asm(compiled.signatures[0]))
    """
    assembly = run_python(script, FASTML_CACHE_DIR=tmp_path, **target(features)).splitlines()
    register = {128: "%xmm", 256: "%ymm", 512: "%zmm"}[bits]
    for instruction in ("vpdpwssds" if "vnni" in features else "pmaddwd", "fmadd" if "fma" in features else "mulps"):
        assert sum(instruction in line and register in line for line in assembly) >= (24 if bits == 512 else 12)


def test_the_widest_tile_in_portable_code_with_bounds_checks(tmp_path):
    """LLVM splits 512-bit vectors over whatever registers there are. ARM takes the same portable code."""
    prelude = "import fastml._runtime.compile as target; target.CPU_FEATURES = {'avx512bw'}\n"
    summary = run_primitive_tests(prelude, EXPECTED_VECTOR_BITS=512, NUMBA_BOUNDSCHECK=1, FASTML_CACHE_DIR=tmp_path)
    assert "passed" in summary
    assert "skipped" not in summary


@pytest.mark.skipif(not CPU_FEATURES.issuperset(AVX2.split(",")), reason="this CPU cannot run AVX2")
def test_ensembles_are_the_same_on_avx2_with_bounds_checks(tmp_path):
    script = """
        import hashlib, numpy as np
        from fastml.ensemble import AdaBoostClassifier, HistGradientBoostingRegressor, RandomForestClassifier
        rng = np.random.default_rng(0)
        X = rng.integers(-300, 300, (9001, 50)) * (rng.random((9001, 50)) < np.linspace(1, 0.01, 50) ** 4)
        y = X[:, :5].sum(axis=1) + rng.integers(-200, 200, 9001)
        forests = [RandomForestClassifier(3, max_features=count, random_state=0) for count in (1, 30)]
        found = [model.fit(X, y > 0).predict(X) for model in (*forests, AdaBoostClassifier())]
        found.append(HistGradientBoostingRegressor(max_iter=3).fit(X, y).predict(X).round(6))
        print(hashlib.sha256(np.array(found, float).tobytes()).hexdigest())
    """
    assert run_python(script, FASTML_CACHE_DIR=tmp_path, NUMBA_BOUNDSCHECK=1, **target(AVX2)) == run_python(script)


@pytest.mark.skipif(not CPU_FEATURES.issuperset(AVX2.split(",")), reason="this CPU cannot run AVX2")
def test_kernel_machines_are_optimal_on_avx2_with_bounds_checks(tmp_path):
    script = """
        import sys
        sys.path.insert(0, sys.argv[1])
        from machines import assert_optimal, make_classes
        from fastml.svm import SVC
        cases = [(2503, 5, 2, {"C": 3}), (1201, 67, 3, {"cache_size": 1}), (901, 3, 2, {"kernel": "linear"})]
        for n, d, k, options in cases:
            X, y = make_classes(n, d, k)
            model = SVC(gamma=1 / d, **options).fit(X, y)
            assert_optimal(model, X, y)
            print(model.score(X, y) > 1 / k)
    """
    settings = {"FASTML_CACHE_DIR": tmp_path, "NUMBA_BOUNDSCHECK": 1, **target(AVX2)}
    assert run_python(script, Path(__file__).parent, **settings).split() == ["True"] * 3


@pytest.mark.skipif(not CPU_FEATURES.issuperset(AVX2.split(",")), reason="this CPU cannot run AVX2")
def test_clusters_and_itemsets_are_the_same_on_avx2_with_bounds_checks(tmp_path):
    script = """
        import numpy as np
        from fastml import cluster, frequent_patterns, mixture
        rng = np.random.default_rng(0)
        X = rng.normal(size=(1103, 20)) + 4 * rng.normal(size=(9, 20))[rng.integers(9, size=1103)]
        for rows, eps in ((X[:, :2], 0.3), (X, 4.5)):
            print(np.bincount(cluster.DBSCAN(eps).fit_predict(rows) + 1))
            print([f"{cluster.linkage(rows, method)[:, 2].sum():.6f}" for method in ("single", "ward")])
        model = mixture.GaussianMixture(9, init_params="random_from_data", tol=0.1, random_state=0).fit(X)
        print(f"{model.lower_bound_:.6f}")
        for baskets in (X > 2, rng.random((9001, 700)) < 0.01):
            print(frequent_patterns.frequent_itemsets(baskets, min_count=3, max_len=4).counts.sum())
    """
    assert run_python(script, FASTML_CACHE_DIR=tmp_path, NUMBA_BOUNDSCHECK=1, **target(AVX2)) == run_python(script)


@pytest.mark.parametrize("features", [SSE2, AVX2], ids=["sse2", "avx2"])
def test_linear_models_bayes_networks_and_scores_are_the_same_with_bounds_checks(features, tmp_path):
    if not CPU_FEATURES.issuperset(features.split(",")):
        pytest.skip("this CPU cannot run it")
    script = """
        import numpy as np, scipy.sparse as sp
        from fastml import decomposition, linear_model, metrics, naive_bayes, neural_network
        rng = np.random.default_rng(0)
        X = rng.poisson(0.2, (1203, 67)).astype(float)
        y = (X @ rng.normal(size=(67, 5)) + rng.gumbel(size=(1203, 5))).argmax(axis=1)
        for rows in (X, sp.csr_array(X)):
            print(linear_model.Ridge().fit(rows, y).score(rows, y))
            print(np.abs(decomposition.PCA(3).fit_transform(rows)).mean())
            for labels, ratio in ((y > 1, 0), (y, 0), (y, 1)):
                model = linear_model.LogisticRegression(l1_ratio=ratio, tol=1e-9).fit(rows, labels)
                print(metrics.log_loss(labels, model.predict_proba(rows)))
            model = neural_network.MLPClassifier((19, 7), random_state=0).partial_fit(rows, y, classes=range(5))
            print(metrics.log_loss(y, model.predict_proba(rows)))
        for model in (naive_bayes.GaussianNB(), naive_bayes.MultinomialNB(), naive_bayes.CategoricalNB()):
            print(metrics.log_loss(y, model.fit(X, y).predict_proba(X)))
        print(metrics.roc_auc_score(y > 1, X[:, 0]), metrics.r2_score(y, X[:, 0]))
    """
    found = run_python(script, FASTML_CACHE_DIR=tmp_path, NUMBA_BOUNDSCHECK=1, **target(features))
    assert list(map(float, found.split())) == pytest.approx(list(map(float, run_python(script).split())), rel=1e-6)
