"""The `Loader`: the order of an epoch, ranks, and the threads that make batches."""
