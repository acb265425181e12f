"""What the benchmarks share: interleaved rounds, and ratios judged against targets."""

import platform
import statistics
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from os import cpu_count
from pathlib import Path


def install(folder: Path, *requirements: str) -> None:
    """Give another project's program an environment of its own, once."""
    if not (folder / ".installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *requirements], check=True)
        (folder / ".installed").touch()


def interleave(contenders: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Each contender's median. They take turns, so that a busy moment hits all alike."""
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, measure in contenders.items():
            samples[name].append(measure())
    return {name: statistics.median(values) for name, values in samples.items()}


def show(title: str, figures: Mapping[str, float]) -> None:
    machine = f"Python {platform.python_version()}, {platform.machine()}, {cpu_count()} cores"
    print(f"\n{title} ({machine})")
    for name, figure in figures.items():
        print(f"  {figure:>12,.2f}  {name}")


@dataclass(frozen=True)
class Target:
    claim: str
    ratio: float
    at_least: float = 0
    at_most: float = float("inf")


def judge(*targets: Target) -> int:
    """Print each target with its ratio, and return the exit status."""
    missed = 0
    for target in targets:
        met = target.at_least <= target.ratio <= target.at_most
        missed += not met
        bound = f">= {target.at_least}" if target.at_least else f"<= {target.at_most}"
        print(f"  {'met' if met else 'MISSED':>12}  {target.claim}: {target.ratio:.2f} ({bound})")
    return 1 if missed else 0
