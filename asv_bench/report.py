"""Outcomes as lines of text or of a Markdown table."""

from collections.abc import Sequence

from asv_bench.outcome import Outcome

COLUMNS = {
    "workload": 46,
    "fastml": 8,
    "fastest peer": 22,
    "ratio": 6,
    "target": 6,
    "verdict": 13,
    "MB/allowed": 11,
    "GFLOP/s/limit": 13,
    "other peers (~ one cold run)": 0,
}


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 0.9995e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def line(cells: Sequence[str], markdown: bool) -> str:
    cells = [*cells, *[""] * (len(COLUMNS) - len(cells))]
    if markdown:
        return f"| {' | '.join(cell.replace('|', '/') for cell in cells)} |"
    return " ".join(cell.ljust(width) for cell, width in zip(cells, COLUMNS.values(), strict=True)).rstrip()


def header(markdown: bool) -> str:
    return line(list(COLUMNS), markdown) + ("\n" + "|---" * len(COLUMNS) + "|" if markdown else "")


def cells(outcome: Outcome) -> list[str]:
    ours, peer = outcome.ours, outcome.fastest_peer
    others = [name for name in outcome.figures if name != peer and not (name == "fastml" and outcome.is_valid(name))]
    return [
        outcome.name,
        duration(ours["seconds"]) if "seconds" in ours else "-",
        _entry(outcome, peer) if peer else "-",
        f"{outcome.ratio:.2f}" if outcome.ratio else "-",
        f"{outcome.target:g}",
        outcome.verdict,
        f"{ours['peak'] / 1e6:.0f}/{outcome.allowance / 1e6:.0f}" if ours.get("peak") is not None else "-",
        f"{outcome.gflops:.0f}/{outcome.limit:.0f}" if outcome.gflops and outcome.limit else "",
        ", ".join(_entry(outcome, name) for name in others),
    ]


def _entry(outcome: Outcome, name: str) -> str:
    figures = outcome.figures[name]
    if "failure" in figures:
        return f"{name} ({figures['failure']})"
    worse = "" if outcome.is_valid(name) else f" (worse: {figures['score']:.5g} > {outcome.bar:.5g})"
    return f"{name} {'~' * figures.get('rough', False)}{duration(figures['seconds'])}{worse}"
