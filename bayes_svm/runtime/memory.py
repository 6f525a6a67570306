"""Refusing a job that would not fit in memory."""

from pathlib import Path

import psutil

UNCHECKED_BYTES = 2**27  # Asking the system would slow small calls.


def require_memory(floats: float, what: str, way_out: str) -> None:
    """Refuse a job before it allocates more than the process can have."""
    needed = 8 * floats
    if needed < UNCHECKED_BYTES:
        return
    available = _available_memory()
    if needed > available:
        raise MemoryError(
            f"{what} would need about {needed / 1e9:.1f} GB, and {available / 1e9:.1f} GB is available. {way_out}"
        )


def _available_memory() -> float:
    process = psutil.Process()
    limits = [psutil.virtual_memory().available]
    if hasattr(psutil, "RLIMIT_AS") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(cap - process.memory_info().vms)
    container = Path("/sys/fs/cgroup/memory.max")
    if container.exists() and (text := container.read_text().strip()).isdigit():
        limits.append(int(text) - process.memory_info().rss)
    return max(min(limits), 0)
