"""k-means: seeding, Lloyd's iteration and mini-batches, on dense or sparse rows."""
