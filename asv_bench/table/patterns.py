"""Frequent itemsets and association rules."""

from collections.abc import Callable
from typing import Any

from asv_bench.baskets import Baskets
from asv_bench.table.rows import add
from asv_bench.tasks import (
    itemsets,
)
from asv_bench.workload import Case, Task


def add_baskets(
    family: str, target: float, task: Task, load: Callable[..., Case], data: Baskets, support: float, **args: Any
) -> None:
    details = [value if isinstance(value, str) else f"{key}_{value}" for key, value in args.items()]
    add(
        family, target, task, load, data, "-".join([f"s{support}", *details]).replace(".", "_"), support=support, **args
    )


mushroom, connect = Baskets("mushroom", 8124, 119), Baskets("connect", 67_557, 129)
quest, webview = Baskets("quest", 100_000, 870), Baskets("webview", 77_512, 3340)
groceries, survey = Baskets("groceries", 9835, 169), Baskets("survey", 50_000, 96)

for data, support, options in [
    (mushroom, 0.2, {}),
    (mushroom, 0.05, {}),
    (connect, 0.9, {}),
    (connect, 0.8, {}),
    (connect, 0.7, {}),
    (survey, 0.11, {}),
    (quest, 0.005, {}),
    (quest, 0.0002, {}),
    (webview, 0.0004, {}),
    (groceries, 0.001, {}),
    (connect, 0.4, {"kind": "closed"}),
    (quest, 0.0002, {"kind": "maximal"}),
]:
    add_baskets("itemsets", 3, itemsets.MINE, itemsets.load, data, support, **options)
# Here, and for the single consequents of connect, rusket asks for more than 8 GB.
add_baskets("itemsets", 3, itemsets.MINE.against("fim"), itemsets.load, Baskets("zipf", 1_000_000, 40_000), 0.00005)
add_baskets("rules", 3, itemsets.RULES.against("fim"), itemsets.load_rules, connect, 0.85, confidence=0.9, single=True)

for data, support, options in [
    (connect, 0.93, {"confidence": 0.99}),
    (webview, 0.001, {"confidence": 0.5, "single": True}),
    (groceries, 0.001, {"confidence": 0.2}),
    (quest, 0.002, {"confidence": 0.8}),
]:
    add_baskets("rules", 3, itemsets.RULES, itemsets.load_rules, data, support, **options)

for function, data, support in [
    ("apriori", connect, 0.91),
    ("apriori", quest, 0.02),
    ("fpgrowth", connect, 0.8),
    ("fpgrowth", webview, 0.003),
    ("fpmax", quest, 0.01),
]:
    add_baskets("wrappers", 50, itemsets.FRAME_MINE, itemsets.load_frame, data, support, function=function)
for data, support, confidence in [(quest, 0.002, 0.8), (connect, 0.92, 0.99)]:
    add_baskets("wrappers", 50, itemsets.FRAME_RULES, itemsets.load_itemset_frame, data, support, confidence=confidence)
