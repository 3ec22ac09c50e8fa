"""The benchmark table and the race, on tiny data and with few of the peers."""

import json
import re
import sys
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parents[1]))

from asv_bench import race, report
from asv_bench.baskets import Baskets
from asv_bench.datasets import Data
from asv_bench.measure import size_of
from asv_bench.outcome import Outcome
from asv_bench.table import WORKLOADS
from asv_bench.tasks import itemsets, matrix
from asv_bench.workload import Workload, package_of

USUAL_PEERS = ("sklearn", "scipy", "numpy", "numpy:reference", "kmedoids", "fastml:memory")
TABLES = [row for row in WORKLOADS.values() if isinstance(row.load.args[0], Data)]
ONE_PER_SCORE = list({row.task.score: row for row in TABLES}.values())
needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="the race passes file descriptors to its workers")


def figures(seconds, score=0.0, peak=0):
    return {"seconds": seconds, "score": score, "peak": peak, "output": 0}


def test_every_row_has_a_regular_name_fastml_and_a_peer():
    for name, workload in WORKLOADS.items():
        assert re.fullmatch(r"[a-z+]+/[a-z]+-\d+x\d+-(f32|f64|i64|u8|str)-[\w-]+", name)
        assert "fastml" in workload.task.contenders
        assert len(workload.task.contenders) > 1


@pytest.mark.parametrize("workload", ONE_PER_SCORE, ids=lambda workload: workload.name)
def test_each_score_accepts_the_usual_answer(workload):
    (data,), options = workload.load.args, workload.load.keywords
    small = {key: min(value, 20) if key in ("others", "queries", "k") else value for key, value in options.items()}
    case = workload.load.func(replace(data, rows=200), **small)
    peer = next(name for name in USUAL_PEERS if name in workload.task.contenders)
    pytest.importorskip(package_of(peer))
    result = workload.task.contenders[peer](case)()
    assert workload.task.score(case, result) <= workload.task.bar(case)


@pytest.mark.parametrize(
    ("task", "load", "peer"),
    [
        (itemsets.MINE, itemsets.load, "fim:eclat"),
        (itemsets.RULES, partial(itemsets.load_rules, confidence=0.5), "mlxtend"),
        (itemsets.RULES, partial(itemsets.load_rules, confidence=0.5, single=True), "fim"),
        (itemsets.FRAME_MINE, partial(itemsets.load_frame, function="fpmax"), "mlxtend"),
        (itemsets.FRAME_RULES, partial(itemsets.load_itemset_frame, confidence=0.5), "mlxtend"),
    ],
)
def test_the_scores_of_baskets_accept_only_the_exact_answer(task, load, peer):
    pytest.importorskip("fim")
    case, other = (load(Baskets("survey", 200, 24), support) for support in (0.1, 0.11))
    ours = task.contenders["fastml"](case)()
    assert task.score(case, task.contenders[peer](case)()) <= task.bar(case)
    assert task.score(case, ours) <= task.bar(case) < task.score(other, ours)
    assert min(size_of(case.X), size_of(ours)) > 0


@needs_posix
def test_a_worse_or_failing_peer_is_shown_but_dropped():
    sklearn = partial(matrix.scikit_api, "sklearn")
    contenders = {
        "sklearn:worse": partial(sklearn, metric="manhattan"),
        "sklearn:failing": partial(sklearn, metric="no such metric"),
        "sklearn": sklearn,
        "not_installed": sklearn,
    }
    load = partial(matrix.load, Data("sparse", 30, 2000, "f64"), "euclidean", others=20)
    with closing(race.Race(budget=0.01)) as runner:
        outcome = runner.run(Workload("tiny/row", 2, replace(matrix.MATRIX, contenders=contenders), load))
    assert list(outcome.figures) == ["sklearn:worse", "sklearn:failing", "sklearn"]
    assert [name for name in outcome.figures if outcome.is_valid(name)] == [outcome.fastest_peer] == ["sklearn"]
    assert re.search(r"sklearn:worse .*\(worse: .*sklearn:failing \(Invalid", report.cells(outcome)[-1])


@needs_posix
def test_the_command_stores_and_reuses_the_figures_of_peers(tmp_path, capsys):
    first, second = tmp_path / "first.json", tmp_path / "second.json"
    command = ["toy/.*Classifier", "--only", "sklearn", "--budget", "0.01"]
    assert race.main([*command, "--json", str(first)]) == 0
    assert race.main([*command, "--json", str(second), "--peers-from", str(first), "--markdown"]) == 0
    assert json.loads(first.read_text()) == json.loads(second.read_text())
    assert "KNeighborsClassifier | - | sklearn " in capsys.readouterr().out


@pytest.mark.parametrize(
    ("ours", "limit", "verdict"),
    [
        (figures(1.0), None, "met"),
        (figures(2.0), 100, "MISSED"),
        (figures(2.0), 55, "met at limit"),
        (figures(4.0), 25, "MISSED"),
        (figures(1.0, peak=10**8), None, "MISSED MEMORY"),
        (figures(1.0, score=2.0), None, "WRONG RESULT"),
        (figures(1.0, score=float("nan")), None, "WRONG RESULT"),
        ({"failure": "crashed"}, None, "FAILED"),
    ],
)
def test_verdict(ours, limit, verdict):
    peers = {"right": figures(3.0), "fast but worse": figures(0.1, score=2.0)}
    outcome = Outcome("row", 2, bar=1.0, input_bytes=1000, flops=1e11, limit=limit, figures={"fastml": ours, **peers})
    assert outcome.fastest_peer == "right"
    assert outcome.verdict == verdict
    assert verdict in report.line(report.cells(outcome), markdown=False)
