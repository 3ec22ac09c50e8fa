"""Arrays in, arrays out: each algorithm's kernels, with its Python driver beside them."""
