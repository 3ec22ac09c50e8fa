"""Bagging and boosting on the tree engine."""
