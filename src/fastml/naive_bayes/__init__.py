"""Naive Bayes classifiers, for numbers, counts, categories and raw tables."""

from fastml._estimator import publish
from fastml.naive_bayes._categorical import CategoricalNB
from fastml.naive_bayes._counts import BernoulliNB, MultinomialNB
from fastml.naive_bayes._gaussian import GaussianNB
from fastml.naive_bayes._mixed import MixedNB

publish(__name__, BernoulliNB, CategoricalNB, GaussianNB, MixedNB, MultinomialNB)

__all__ = ["BernoulliNB", "CategoricalNB", "GaussianNB", "MixedNB", "MultinomialNB"]
