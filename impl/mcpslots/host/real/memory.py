"""How much memory the servers take, and how much the machine or its container has."""

import os
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import psutil


def tree_sizes(leaders: Collection[int]) -> dict[int, int]:
    """The bytes of each leader's descendants and process group, with shared pages counted once."""
    children = defaultdict[int, set[int]](set)
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            group = os.getpgid(pid)
            children[group if group in leaders else psutil.Process(pid).ppid()].add(pid)
    sizes = {}
    for leader in leaders:
        tree, pending = set[int](), [leader]
        while pending:
            tree.add(pid := pending.pop())
            pending += children[pid] - tree
        sizes[leader] = sum(map(_size, tree))
    return sizes


def _size(pid: int) -> int:
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        # Only Linux can share a page out among the processes that use it.
        with suppress(psutil.AccessDenied):
            if psutil.LINUX:
                return process.memory_full_info().pss
        return process.memory_info().rss
    return 0


def total_memory(
    cgroups: Path = Path("/sys/fs/cgroup"), own: Path = Path("/proc/self/cgroup")
) -> int:
    limits = [psutil.virtual_memory().total]
    for line in own.read_text().splitlines() if own.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):  # the second and the first version of cgroups
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            for folder in (Path(group), *Path(group).parents):
                with suppress(OSError, ValueError):  # "max" is no limit.
                    limits.append(
                        int((cgroups / controllers / folder.relative_to("/") / name).read_text())
                    )
    return min(limits)
