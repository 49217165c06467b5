"""Choosing the number of compute threads."""

import os


def count_threads() -> int:
    """OMP_NUM_THREADS, or else the physical cores, within any affinity mask or container quota."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdecimal() and int(asked) > 0:
        return int(asked)
    from joblib import cpu_count

    return cpu_count(only_physical_cores=True)
