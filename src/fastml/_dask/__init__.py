"""Training and prediction on Dask's collections. Nothing imports this until one arrives."""
