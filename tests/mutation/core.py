"""Mutates the hub and its scheduler, with the checks of `verify` as the only judge.

A mutant is tried only on the checks that reach its change, the quickest first. Results are kept in
a file for as long as the code stays the same, so a run that is stopped goes on where it was.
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

from tests.mutation.judge import all_checks, in_forks, judge, survey
from tests.mutation.mutants import mutants_of
from tests.support.paths import ROOT

SURVIVORS = Path(__file__).with_name("survivors.toml")


class Results(dict):
    def __init__(self):
        folders = ("impl/mcpslots", "spec", "proofs")
        files = sorted(file for it in folders for file in (ROOT / it).rglob("*.py"))
        digest = hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()
        self.path = ROOT / ".mutants" / f"{digest[:16]}.jsonl"
        self.path.parent.mkdir(exist_ok=True)
        self.path.touch()
        self.update(map(json.loads, self.path.read_text().splitlines()))

    def complete(self, tasks, workers, deadline):
        lacking = ((name, task) for name, task in tasks.items() if name not in self)
        for name, result in in_forks(lacking, workers, deadline):
            self[name] = result
            with self.path.open("a") as file:
                print(json.dumps([name, result]), file=file)
        if left := len(tasks.keys() - self.keys()):
            sys.exit(f"{left} of {len(tasks)} are still to do. Run this again to go on.")


@click.command(help=__doc__)
@click.option("--sample", default=500, help="How many mutants, from the start of a fixed shuffle.")
@click.option("--skip", default=0, help="Begin the sample after this many.")
@click.option("--only", multiple=True, metavar="TEXT", help="Only mutants whose name has TEXT.")
@click.option("--listed", is_flag=True, help="Also run the survivors that are listed as known.")
@click.option("--seconds", default=10**6, help="Stop after this long.")
@click.option("--workers", default=os.cpu_count())
def main(sample, skip, only, listed, seconds, workers):
    deadline, results, checks = time.monotonic() + seconds, Results(), all_checks()
    every = mutants_of("mcpslots.core")
    chosen = [it for it in every[skip:][:sample] if not only or any(t in it.name for t in only)]
    surveys = {name: partial(survey, every, check) for name, check in checks.items()}
    results.complete(surveys, workers, deadline)
    quickest = sorted(checks, key=lambda name: results[name]["seconds"])
    needs = {name: set(results[name]["needs"]) for name in quickest}

    def trial(mutant):
        reaching = [name for name in quickest if mutant.need in needs[name]]
        return partial(judge, mutant, {it: (checks[it], results[it]["seconds"]) for it in reaching})

    known = {
        name: kind for kind, its in tomllib.loads(SURVIVORS.read_text()).items() for name in its
    }
    known |= {it.name: "wording" for it in every if it.is_wording}
    trials = {it.name: trial(it) for it in chosen if listed or it.name not in known}
    results.complete(trials, workers, deadline)

    fates = {it.name: results.get(it.name, {}).get("fate", "survived") for it in chosen}
    fates |= {it: known.get(it, fate) for it, fate in fates.items() if fate == "survived"}
    for name in sorted(name for name, fate in fates.items() if fate == "survived"):
        print(f"{'survived' if results[name]['checks'] else 'not reached'}: {name}")
    counts = ", ".join(f"{n} {fate}" for fate, n in Counter(fates.values()).most_common())
    print(f"{len(chosen)} of {len(every)} mutants: {counts}")
    sys.exit("survived" in fates.values() or not chosen)


if __name__ == "__main__":
    main()
