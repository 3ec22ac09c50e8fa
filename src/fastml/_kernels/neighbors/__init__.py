"""Exact neighbour search. Each kind of index filters in its own way, and all rank by the exact distance."""
