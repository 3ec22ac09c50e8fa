"""Clustering by medoids, mixtures, hierarchies and densities."""
