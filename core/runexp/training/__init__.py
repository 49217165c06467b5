"""The training loop, its settings and its tasks. Processes are started by `execution`."""
