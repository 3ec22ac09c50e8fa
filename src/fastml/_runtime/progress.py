"""Progress bars."""

from collections.abc import Iterable


def steps(total: int, label: str | None) -> Iterable[int]:
    """`range(total)`, behind a progress bar on standard error if there is a label."""
    if label is None:
        return range(total)
    from tqdm import trange

    return trange(total, desc=label)


def counted(job: Iterable[int], total: int | None, label: str | None) -> int:
    """Run a job that yields how much of the total it has done, with a bar if there is a label. Return the most."""
    if label is None:
        return max(job, default=0)
    from tqdm import tqdm

    done = 0
    with tqdm(total=total, desc=label) as bar:
        for done in job:
            bar.update(done - bar.n)
    return done
