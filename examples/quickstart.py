"""k-NN and k-means on the pixels of a photograph and on handwritten digits, both shipped with scikit-learn.

The same code runs with either library: only the import differs.
"""

import time
from collections.abc import Callable
from types import ModuleType

import numpy as np
import sklearn.cluster
import sklearn.neighbors
from sklearn.datasets import load_digits, load_sample_image

import fastml
import fastml.cluster
import fastml.neighbors

pixels = load_sample_image("china.jpg").reshape(-1, 3) / 255
start = np.random.default_rng(0).choice(np.unique(pixels, axis=0), 64, replace=False)
images, digits = load_digits(return_X_y=True)


def classify_digits(library: ModuleType) -> str:
    model = library.neighbors.KNeighborsClassifier(3, weights="distance").fit(images[:1200], digits[:1200])
    return f"accuracy {np.mean(model.predict(images[1200:]) == digits[1200:]):.4f}"


def find_similar_colours(library: ModuleType) -> str:
    distances, _ = library.neighbors.NearestNeighbors(n_jobs=-1).fit(pixels[::2]).kneighbors(pixels[1::8])
    return f"mean distance {distances.mean():.6f}"


def reduce_to_64_colours(library: ModuleType) -> str:
    model = library.cluster.KMeans(64, init=start, max_iter=50, tol=0).fit(pixels)
    return f"inertia {model.inertia_:.1f}"


def timed(job: Callable[[ModuleType], str], library: ModuleType) -> tuple[str, float]:
    """The answer, and the best of three times: the first run also compiles or loads fastml's kernels."""
    seconds = []
    for _ in range(3):
        began = time.perf_counter()
        answer = job(library)
        seconds.append(time.perf_counter() - began)
    return answer, min(seconds)


print("The first run compiles fastml's kernels, which takes about 20 s; later runs load them from disk.\n")
print(f"{'':22}{'scikit-learn':36}{'fastml':36}speed-up")
for job in (classify_digits, find_similar_colours, reduce_to_64_colours):
    results = [timed(job, library) for library in (sklearn, fastml)]
    cells = "".join(f"{answer:23}{1000 * seconds:7.1f} ms   " for answer, seconds in results)
    print(f"{job.__name__.replace('_', ' '):22}{cells}{results[0][1] / results[1][1]:.1f}x")
