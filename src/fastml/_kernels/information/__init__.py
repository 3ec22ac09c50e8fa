"""Entropies and other measures of how much each column says about a target."""
