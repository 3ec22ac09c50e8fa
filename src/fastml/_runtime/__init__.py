"""Compile options, the disk cache, the parallel launch, progress bars and the memory check."""
