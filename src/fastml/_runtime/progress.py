"""Progress bars."""

from collections.abc import Iterable


def steps(total: int, label: str | None) -> Iterable[int]:
    """`range(total)`, behind a progress bar on standard error if there is a label."""
    if label is None:
        return range(total)
    from tqdm import trange

    return trange(total, desc=label)
