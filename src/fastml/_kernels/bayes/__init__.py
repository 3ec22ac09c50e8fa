"""Naive Bayes: the sums of each class, and the likelihoods of rows."""
