"""`make power`: how many faulty budgets the suite, its compact part and a state machine catch.

Fails if the suite passes a budget that can be told from the model, or fails one that cannot.
"""

import gc
import logging
import re
import sys
from functools import partial
from pathlib import Path

from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from mcpslots.budget import slots
from mcpslots_check.conform.in_process import InProcess
from mcpslots_check.conform.protocol import Case, ProtocolError
from mcpslots_check.conform.run import verdicts
from mcpslots_check.conform.suite.catalog import all_cases
from mcpslots_check.conform.suite.compact import compact_cases
from mcpslots_spec.calls import BeginBulkPass, EndBulkPass, RecordRefusal, Release, TryReserve
from mcpslots_spec.vocabulary import MODES, TRANSPORTS
from tests.proofs.conform import port
from tests.proofs.conform.faults import CORRECT, WRONG
from tests.proofs.conform.hints import cases_for, cheap_cases
from tests.support.mutants import mutants_of

# Why no adapter could tell a mutant from the model. A pattern is sought in three lines: the one
# before the first change, the changed one, and "was" with the original.
SAME = {
    "it changes how a bad argument is refused, and the protocol has none": (
        r"\n +raise (Value|Type)Error\(",
        r"raise ValueError\(\n +None",
        r"\n +(or not )?isinstance\(client_budget, \w+\) and ",
        r"\n +for label, callback in \(\(\"\w+\", on_event\), \(\"\w+\", live_count\)\):",
    ),
    "it changes the default mode, and the protocol always gives one": (
        r"if mode is None:\n +mode = ",
    ),
    "it changes what happens without a listener, and an adapter always has one": (
        r"if self._outbox is None:\n +return ",
    ),
    "it keeps the listener in mode off, which emits nothing": (
        r"\n +self._outbox = None if .*( and False| and on_event is None|XXoffXX|OFF)",
    ),
    "it changes the use of a live count source, and the protocol has none": (
        r"\n +self._live_count = None",
        r"\n +if self._live_count is None:",
        r"\n +logger.exception\(",
    ),
    "it changes the client_budget property, which the protocol does not read": (
        r"\n +self._cap = None",
    ),
    "it stores None for False in a flag that is only tested for truth": (
        r"\n +self._?armed = None\nwas +self._?armed = False",
    ),
}
SEEDS = range(5)

names = st.sampled_from("abcdefghij") | st.text(max_size=3)


def machine_cases(number):
    """What a plain state machine tries: one rule for each call, and caps 1 to 8.

    Until it finds a fault it tries the same on every budget, so its examples are drawn once.
    """
    cases = []

    @seed(number)
    class PlainMachine(RuleBasedStateMachine):
        @initialize(mode=st.sampled_from(MODES), cap=st.integers(1, 8) | st.none())
        def construct(self, mode, cap):
            self.calls = []
            cases.append((mode, cap, self.calls))

        @rule(name=names)
        def try_reserve(self, name):
            self.calls.append(TryReserve(name))

        @rule(name=names)
        def release(self, name):
            self.calls.append(Release(name))

        @rule(name=names, transport=st.sampled_from(TRANSPORTS))
        def record_refusal(self, name, transport):
            self.calls.append(RecordRefusal(name, transport))

        @rule()
        def begin_bulk_pass(self):
            self.calls.append(BeginBulkPass())

        @rule()
        def end_bulk_pass(self):
            self.calls.append(EndBulkPass())

    options = settings(
        max_examples=100,
        stateful_step_count=50,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(PlainMachine, settings=options)
    return [Case("machine", mode, cap, tuple(calls)) for mode, cap, calls in cases if calls]


def catches(cases, make_budget):
    try:
        return any(mismatch for _, mismatch in verdicts(InProcess(make_budget), cases))
    except ProtocolError:
        return True


def load(source, class_name):
    namespace = {"__name__": "mutant"}
    exec(source, namespace)
    return namespace[class_name]


def mutants(module, class_name):
    """The mutants that load, as those to be caught and those that have a reason in SAME."""
    original = Path(module.__file__).read_text().splitlines()
    different, same = [], []
    for mutant in mutants_of(module):
        builder = partial(load, mutant.source, class_name)
        try:
            builder()
        except TypeError:
            continue
        lines = mutant.source.splitlines()
        at = next(
            n for n, (old, new) in enumerate(zip(original, lines, strict=False)) if old != new
        )
        place = f"{lines[at - 1]}\n{lines[at]}\nwas {original[at]}"
        excused = any(re.search(pattern, place) for group in SAME.values() for pattern in group)
        (same if excused else different).append((mutant.change, builder))
    return different, same


def main():
    gc.set_threshold(200_000)
    logging.disable()
    cases, compact = all_cases(), compact_cases()
    machines = list(map(machine_cases, SEEDS))
    wrong_verdicts = []

    def measure(title, faulty, correct, correct_cases):
        missed = [
            name
            for name, build in faulty
            if not catches(cases_for(name), build()) and not catches(cases, build())
        ]
        accused = [name for name, build in correct if catches(correct_cases, build())]
        by_compact = sum(catches(compact, build()) for _, build in faulty)
        by_seed = [sum(catches(tried, build()) for _, build in faulty) for tried in machines]
        by_machine = f"{min(by_seed)} to {max(by_seed)}"
        wrong_verdicts.extend(
            [*(f"MISSED {n}" for n in missed), *(f"ACCUSED {n}" for n in accused)]
        )
        caught, passed = len(faulty) - len(missed), len(correct) - len(accused)
        cells = (title, len(faulty), caught, by_compact, by_machine, f"{passed} of {len(correct)}")
        print("|", " | ".join(map(str, cells)), "|", flush=True)

    catchers = "the suite catches | the compact vectors catch | the machine catches"
    print(f"| budgets | wrong | {catchers} | right, and passed |")
    print("| --- " * 6 + "|", flush=True)
    # A mutant with a reason in SAME is put to the cheap cases, as a check on the reason.
    measure("mutmut's mutants of `McpBudget`", *mutants(slots, "McpBudget"), cheap_cases())
    measure("mutmut's mutants of a plain port", *mutants(port, "Port"), cheap_cases())
    measure("a porter's mistakes and liberties", WRONG.items(), CORRECT.items(), cases)
    print(*wrong_verdicts, sep="\n\n")
    return 1 if wrong_verdicts else 0


if __name__ == "__main__":
    sys.exit(main())
