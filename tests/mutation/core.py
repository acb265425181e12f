"""Mutates the hub and its scheduler, with the checks of `verify` as the only judge.

A mutant is tried only on the checks that reach its change, until one fails. Results are kept in
.mutants/ for as long as the code stays the same, so a run that is stopped goes on where it was.
"""

import hashlib
import json
import os
import sys
import time
import tomllib
from collections import Counter
from functools import partial
from pathlib import Path

import click

from tests.mutation.judge import checks_of, in_forks, judge, survey
from tests.mutation.mutants import mutants_of
from tests.support.paths import ROOT

SURVIVORS = Path(__file__).with_name("survivors.toml")
# The groups of checks that run the core, in the order in which they are tried. Each has the other
# groups that it does not import, and whose changes therefore leave its results valid.
GROUPS = {
    "isolation": {"chaos", "fleet"},
    "chaos": set(),
    "pool": {"chaos", "fleet", "isolation"},
    "fleet": {"chaos", "isolation"},
}


class Results(dict):
    def __init__(self, group, workers, deadline):
        files = [file for it in ("impl", "spec") for file in (ROOT / it).rglob("*.py")]
        checker = ROOT / "proofs/mcpslots_check"
        unused = GROUPS[group]
        files += [
            it for it in checker.rglob("*.py") if it.relative_to(checker).parts[0] not in unused
        ]
        digest = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(files)))).hexdigest()
        self.workers, self.deadline = workers, deadline
        self.path = ROOT / ".mutants" / f"{group}-{digest[:16]}.jsonl"
        self.path.parent.mkdir(exist_ok=True)
        self.path.touch()
        self.update(map(json.loads, self.path.read_text().splitlines()))

    def complete(self, tasks):
        lacking = ((name, task) for name, task in tasks.items() if name not in self)
        for name, result in in_forks(lacking, self.workers, self.deadline):
            self[name] = result
            with self.path.open("a") as file:
                print(json.dumps([name, result]), file=file)
        if left := len(tasks.keys() - self.keys()):
            sys.exit(f"{left} of {len(tasks)} are still to do. Run this again to go on.")


def try_on(group, mutants, every, results):
    checks = checks_of(group)
    results.complete({name: partial(survey, every, check) for name, check in checks.items()})
    quickest = sorted(checks, key=lambda name: results[name]["seconds"])
    needs = {name: set(results[name]["needs"]) for name in quickest}

    def trial(mutant):
        reaching = [name for name in quickest if mutant.need in needs[name]]
        return partial(judge, mutant, {it: (checks[it], results[it]["seconds"]) for it in reaching})

    results.complete({it.name: trial(it) for it in mutants})
    return {it.name: results[it.name]["fate"] for it in mutants}


@click.command(help=__doc__)
@click.option("--sample", default=250, help="How many mutants, from the start of a fixed shuffle.")
@click.option("--skip", default=0, help="Begin the sample after this many.")
@click.option("--only", multiple=True, metavar="TEXT", help="Only mutants whose name has TEXT.")
@click.option("--group", "groups", multiple=True, type=click.Choice([*GROUPS]), default=[*GROUPS])
@click.option("--listed", is_flag=True, help="Also run those that survivors.toml lists.")
@click.option("--seconds", default=10**6, help="Stop after this long.")
@click.option("--workers", default=os.cpu_count())
def main(sample, skip, only, groups, listed, seconds, workers):
    deadline, every = time.monotonic() + seconds, mutants_of("mcpslots.core")
    chosen = [it for it in every[skip:][:sample] if not only or any(t in it.name for t in only)]
    kinds = tomllib.loads(SURVIVORS.read_text())
    known = {name: kind for kind, names in kinds.items() for name in names}
    fates = {it.name: "survived" if listed else known.get(it.name, "survived") for it in chosen}
    for group in groups:
        if alive := [it for it in chosen if fates[it.name] == "survived"]:
            print(f"Trying {len(alive)} mutants on {group}/.", flush=True)
            fates |= try_on(group, alive, every, Results(group, workers, deadline))

    fates |= {it: known.get(it, fate) for it, fate in fates.items() if fate == "survived"}
    for name in sorted(name for name, fate in fates.items() if fate == "survived"):
        print(f"survived: {name}")
    counts = ", ".join(f"{n} {fate}" for fate, n in Counter(fates.values()).most_common())
    print(f"{len(chosen)} of {len(every)} mutants: {counts}")
    sys.exit("survived" in fates.values() or not chosen)


if __name__ == "__main__":
    main()
