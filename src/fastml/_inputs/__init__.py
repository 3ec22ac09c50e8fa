"""The only door for users' data: what comes out is what kernels can take, and the rest gets a clear error."""
