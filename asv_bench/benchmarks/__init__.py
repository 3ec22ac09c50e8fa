"""The asv suite. From `asv_bench`: `asv run --python=same`, or `asv continuous main HEAD`."""

import sys
from pathlib import Path

# asv imports this folder as a top-level package, and the table lies outside it.
sys.path.append(str(Path(__file__).resolve().parents[2]))
