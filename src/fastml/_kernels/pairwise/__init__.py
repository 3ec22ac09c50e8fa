"""Matrices of distances and of kernel values."""
