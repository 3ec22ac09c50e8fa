"""Progress bars."""

from collections import deque
from collections.abc import Iterable


def steps(total: int, label: str | None) -> Iterable[int]:
    """`range(total)`, behind a progress bar on standard error if there is a label."""
    if label is None:
        return range(total)
    from tqdm import trange

    return trange(total, desc=label)


def counted(job: Iterable[int], total: int, label: str | None) -> None:
    """Run a job that yields how much of the total it has done, with a bar if there is a label."""
    if label is None:
        deque(job, 0)
        return
    from tqdm import tqdm

    with tqdm(total=total, desc=label) as bar:
        for done in job:
            bar.update(done - bar.n)
