"""Least squares, ridge and logistic regression."""

from fastml._estimator import publish
from fastml.linear_model._least_squares import LinearRegression, Ridge
from fastml.linear_model._logistic import LogisticRegression
from fastml.linear_model._summary import Summary

publish(__name__, LinearRegression, LogisticRegression, Ridge, Summary)

__all__ = ["LinearRegression", "LogisticRegression", "Ridge", "Summary"]
