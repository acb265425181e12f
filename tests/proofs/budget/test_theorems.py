"""Every clause of every theorem can fail. `make verify` shows that none does on the real code."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcpslots_check.budget import given as givens
from mcpslots_check.budget.contracts import SUBJECTS, THEOREMS, guarantees, subjects
from mcpslots_check.budget.given import Config, Given
from mcpslots_check.budget.proofs import check_theorem, check_together, check_witnesses
from mcpslots_check.budget.together import can_join
from tests.support.faults import put_fault

pytestmark = pytest.mark.checkers

BEGIN = "open_passes=1, last_refused=NO_REFUSALS"
FLUSHED = "replace(state, queued=NO_REFUSALS, last_refused=state.queued)"
RELEASED = "Step(replace(state, held=held, armed=armed), True)"
NO_LISTENER = 'is None:\n                return "reserved"'
NOT_HELD = "return Step(state, False)"

# theorem, where, old text, new text, and the start of the clause that must be named
FAULTS = [
    ("initial_state", "class", "self._depth = 0", "self._depth = 1", "A new McpBudget"),
    ("invariant", "model", "len(state.held) >= state.cap", "len(state.held) > state.cap", "In enf"),
    ("invariant", "class", "len(held) >= self._limit", "len(held) > self._limit", "In enforce"),
    ("invariant", "model", BEGIN, "open_passes=1", "Every other"),
    ("warning", "model", "4 * len(held) >= 3 * state.cap", "4 * len(held) > 3 * state.cap", "One"),
    ("warning", "model", "4 * len(held) >= 3 *", "100 * len(held) >= 74 *", "One warning"),
    ("warning", "model", "8 * len(held) < 3", "8 * len(held) <= 3", "The budget is armed"),
    ("warning", "class", "len(held) < self._rearm", "len(held) <= self._rearm", "The budget is"),
    ("batching", "model", "state.open_passes + 1", "min(state.open_passes + 1, 999)", "Passes"),
    ("batching", "model", "state.open_passes > 0 or", "state.open_passes > 1 or", "One batch"),
    ("batching", "class", "not self._depth and self._queued", "self._queued", "One batch"),
    ("batching", "model", "RefusedBatch(state.queued", "RefusedBatch(NO_REFUSALS", "It has every"),
    ("batching", "model", "queued=NO_REFUSALS, last", "last", "A refusal stays"),
    ("refusal", "model", 'state.mode == "enforce" and len', "len", "The answer is"),
    ("refusal", "class", "if not self._limit:", "if self._limit in (0, 1000):", "While tracking"),
    ("refusal", "model", '"already_held")', '"reserved")', "A name that holds"),
    ("refusal", "model", '(state, "refused")', '(replace(state, armed=True), "refused")', "`ref"),
    ("refusal", "model", 'state.mode == "off" or state.cap', "state.cap", "In mode off"),
    ("release", "model", NOT_HELD, "return Step(state, True)", "A release answers"),
    ("release", "model", "state.held.difference([name])", "state.held", "It frees"),
    ("release", "class", "return False", "return 0", "A second release"),
    ("release", "model", RELEASED, f"{RELEASED[:-1]}, (BudgetWarning(0, 0, 1, 'warn'),))", "Neit"),
    ("last_refused", "model", FLUSHED, "replace(state, queued=NO_REFUSALS)", "After a batch"),
    ("last_refused", "class", "self._last_refused = {}", "pass", "After a pass begins"),
    ("last_refused", "model", "armed=armed)", "armed=armed, last_refused=NO_REFUSALS)", "Nothing"),
    ("configuration", "model", "armed=False)", "armed=False, mode='warn')", "No call changes"),
    ("configuration", "model", "len(held) if live is None else live", "live or len(held)", "Every"),
    ("refinement", "class", "return True", "return 1", "The class gives"),
    ("refinement", "class", "self._outbox.deliver()\n        return", "return", "A listener"),
    ("refinement", "model", BEGIN, "open_passes=1", "The class ends"),
    ("refinement", "class", "self._depth += 1", "self._depth += 1; self._warn_at = 1", "Every o"),
    ("refinement", "class", NO_LISTENER, "is None: return 'refused'", "The class gives"),
]  # fmt: skip


@pytest.mark.parametrize("name, where, old, new, clause", FAULTS)
def test_a_fault_refutes_its_theorem(monkeypatch, name, where, old, new, clause):
    put_fault(monkeypatch, where, (old, new))
    subject = where if where in subjects(THEOREMS[name]) else None
    if can_join(THEOREMS[name]):  # as `verify` checks it
        outcome = check_together([name])[name]
    else:
        outcome = check_theorem(name, subject)
    assert outcome.verdict == "refuted"
    assert outcome.detail.startswith(f"On the {subject}:" if subject else ("state:", "call:"))
    assert f"expected: {clause}" in outcome.detail
    assert "call:" in outcome.detail


def test_of_joined_theorems_only_those_that_a_fault_breaks_are_refuted(monkeypatch):
    # The two faults show in different calls, so no one counterexample has both.
    early = ("len(held) < self._rearm", "len(held) <= self._rearm")
    put_fault(monkeypatch, "class", early, ("self._count_live(), ", "0, "))
    outcomes = check_together(["warning", "last_refused", "configuration"])
    assert {name: outcome.verdict for name, outcome in outcomes.items()} == {
        "warning": "refuted",
        "last_refused": "holds",
        "configuration": "refuted",
    }


def test_an_exception_refutes_a_joined_theorem(monkeypatch):
    put_fault(monkeypatch, "class", ("if name not in held:", "if False:"))
    outcome = check_together(["invariant"])["invariant"]
    assert outcome.verdict == "refuted"
    assert "expected: no exception\nactual:   KeyError" in outcome.detail


def test_every_clause_about_a_step_has_a_fault():
    for name, theorem in THEOREMS.items():
        starts = tuple(fault[4] for fault in FAULTS if fault[0] == name)
        missing = [
            c.description for c in guarantees(theorem) if not c.description.startswith(starts)
        ]
        assert len(missing) == (2 if name == "initial_state" else 0), missing


def test_a_model_that_starts_disarmed_refutes_the_other_clauses_of_the_initial_state(monkeypatch):
    initialize = givens.State.__init__
    monkeypatch.setattr(
        initialize, "__defaults__", (frozenset(), False, *initialize.__defaults__[2:])
    )
    detail = check_theorem("initial_state", None).detail
    assert "expected: It holds nothing" in detail
    assert "expected: A new budget meets the invariants" in detail


def test_a_counterexample_shows_state_call_expected_and_actual(monkeypatch):
    put_fault(monkeypatch, "class", ("len(held) >= self._limit", "len(held) > self._limit"))
    detail = check_together(["invariant"])["invariant"].detail
    assert "state:    State(mode='enforce', cap=" in detail
    assert "call:     try_reserve(NAME)" in detail
    assert "actual:   'reserved', events [], then State(mode='enforce'" in detail


def test_an_invariant_that_shuts_large_states_out_loses_a_witness(monkeypatch):
    monkeypatch.setattr(givens, "is_valid", lambda state: len(state.held) < 100 and not state.armed)
    outcome = check_witnesses()
    assert outcome.verdict == "not proved"
    assert "a re-arm with over 1,000 slots held" in outcome.detail


@st.composite
def valid_givens(draw):
    cap = draw(st.integers(1, 64))
    held, depth = draw(st.integers(0, cap)), draw(st.integers(0, 2))
    armed = 8 * held < 3 * cap or (4 * held < 3 * cap and draw(st.booleans()))
    holds_name = held > 0 and draw(st.booleans())
    refusals = [draw(st.booleans()), draw(st.integers(0, 2))]
    maps = [*refusals, False, 0] if depth else [False, 0, *refusals]
    call, live = draw(st.integers(0, 5)), draw(st.integers(-1, 3))
    return Given(Config(2, cap), holds_name, held - holds_name, armed, depth, *maps, call, live)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(valid_givens())
def test_the_contracts_also_hold_when_icontract_runs_them(case):
    assert THEOREMS["refinement"](case, listening=True).has_no_other_state
    for name in ("invariant", "warning", "batching", "refusal", "last_refused", "configuration"):
        for subject in SUBJECTS.values():
            THEOREMS[name](case, subject)
