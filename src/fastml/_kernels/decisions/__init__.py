"""Markov decision processes: planning on a model, and learning from steps."""
