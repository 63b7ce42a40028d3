"""Refusing a job that cannot fit in memory, before it starts."""

import os
from contextlib import suppress
from pathlib import Path

from rankfill.core.errors import RankfillError

_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def total_memory() -> float:
    """The bytes that this process could ever use: infinity where the system does not say."""
    limits = [float("inf")]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CONTAINER_LIMITS:
        with suppress(ValueError, OSError):
            limits.append(int(Path(path).read_text()))
    with suppress(ImportError):
        import resource

        limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


def require_memory(needed: float, job: str, remedy: str) -> None:
    if needed > (total := total_memory()):
        raise RankfillError(
            f"{job} would take about {needed / 1e9:,.1f} GB of memory, and there is {total / 1e9:,.1f} GB. {remedy}"
        )
