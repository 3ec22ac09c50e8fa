"""Benchmarks: one table of workloads (`table`) feeds the race against peers (`race`) and asv (`benchmarks`).

To add an algorithm, write a module in `tasks` (its contenders, score and bar) and give it rows in `table`.
To add a peer, add one function to the contenders of a task.
"""
