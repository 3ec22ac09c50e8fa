"""The figures of one workload, and whether they meet its targets."""

from dataclasses import dataclass, field

from asv_bench.worker import Figures

SHARE_OF_LIMIT = 0.85
MEMORY_NOISE = 2**21  # resident memory moves in huge pages


@dataclass
class Outcome:
    """`flops` and `limit` (the machine's GFLOP/s) are set where the work cannot be pruned."""

    name: str
    target: float
    bar: float
    input_bytes: int
    flops: float | None = None
    limit: float | None = None
    figures: dict[str, Figures] = field(default_factory=dict)

    @property
    def ours(self) -> Figures:
        return self.figures.get("fastml", {})

    def is_valid(self, contender: str) -> bool:
        """Whether it finished with a result as good as the exact one. A NaN score is not."""
        figures = self.figures.get(contender, {})
        return "score" in figures and figures["score"] <= self.bar

    @property
    def fastest_peer(self) -> str | None:
        valid = [name for name in self.figures if name != "fastml" and self.is_valid(name)]
        return min(valid, key=lambda name: self.figures[name]["seconds"], default=None)

    @property
    def ratio(self) -> float | None:
        if self.fastest_peer is None or not self.is_valid("fastml"):
            return None
        return self.figures[self.fastest_peer]["seconds"] / self.ours["seconds"]

    @property
    def gflops(self) -> float | None:
        return 1e-9 * self.flops / self.ours["seconds"] if self.flops and "seconds" in self.ours else None

    @property
    def allowance(self) -> int:
        """The fastest peer's peak memory, or twice the input plus the output, whichever is larger."""
        peer = self.figures[self.fastest_peer]["peak"] if self.fastest_peer else None
        return max(peer or 0, 2 * self.input_bytes + self.ours.get("output", 0))

    @property
    def verdict(self) -> str:
        """In capitals if something is amiss."""
        if "failure" in self.ours:
            return "FAILED"
        if self.ours and not self.is_valid("fastml"):
            return "WRONG RESULT"
        if self.ratio is None:
            return "no ratio"
        at_limit = self.gflops and self.limit and self.gflops >= SHARE_OF_LIMIT * self.limit
        if self.ratio < (min(1, self.target) if at_limit else self.target):
            return "MISSED"
        if (self.ours["peak"] or 0) > self.allowance + MEMORY_NOISE:
            return "MISSED MEMORY"
        return "met" if self.ratio >= self.target else "met at limit"
