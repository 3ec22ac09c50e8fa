"""Training of multi-layer perceptrons."""
