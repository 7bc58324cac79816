"""What a private server may use of this machine, or of the container that it runs in."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

# Where a container sees its own limit, in version 2 of control groups and in version 1.
_MEMORY_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))
_SHARED_MEMORY = Path("/dev/shm")
_ENOUGH_SHARED_BYTES = 1 << 30


def megabytes_of_memory() -> int:
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for file in _MEMORY_LIMITS:
        with suppress(OSError, ValueError):  # it says "max" if there is no limit
            limits.append(int(file.read_text()))
    return min(limits) >> 20


def has_little_shared_memory() -> bool:
    """Docker gives 64 MB by default, which one parallel vacuum or join can exceed."""
    return _SHARED_MEMORY.is_dir() and shutil.disk_usage(_SHARED_MEMORY).total < _ENOUGH_SHARED_BYTES
