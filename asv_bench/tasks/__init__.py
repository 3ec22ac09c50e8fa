"""One module per kind of job: how each contender runs it and how a result is scored."""
