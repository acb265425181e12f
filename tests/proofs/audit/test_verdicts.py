"""Our daemon passes, and copies of it with one fault each do not."""

from itertools import islice
from xml.etree import ElementTree

import pytest

from mcpslots_check.audit.notation import write
from mcpslots_check.audit.scenarios import FIXED, generate
from mcpslots_spec.daemon import ADVICE, PROPERTIES
from tests.support.audit import OURS, audit, faulty, replay, scenario_of, with_status
from tests.support.report_page import actions, first_difference, parse, texts

pytestmark = pytest.mark.checkers
NAMES = {prop.name for prop in PROPERTIES}
HURRY = ["--patience", 2]
NO_LINGERING = [*HURRY, "--drain-delay", 0]


def test_our_daemon_passes_generated_scenarios_with_nothing_to_advise(tmp_path):
    """The sample of docs/audit.md plays the fixed ones."""
    options = [word for s in islice(generate(0), 4) for word in ("--scenario", write(s))]

    status, report = audit(tmp_path, OURS, *options)

    assert (report["findings"], report["advice"], report["error"]) == ([], [], None)
    assert (status, report["scenarios"], "unfinished" in report) == (0, 4, False)


def test_a_signal_reaches_the_daemon_behind_a_wrapper(tmp_path):
    wrapped = ["sh", "-c", '"$@"; exit', "sh", *OURS]

    status, report = audit(tmp_path, wrapped, "--scenario", "warn 1 a: open, sigterm")

    assert status == 0 and "leaks/sigterm" in with_status(report, "passed")


@pytest.mark.parametrize(
    ("fault", "name", "shortest", "options"),
    [
        ("restart_skips_the_gate", "cap/enforced", "enforce 1 a b: open, restart b", []),
        ("budget_per_session", "sharing/one-process", "enforce 1 a: open, open", HURRY),
        ("leaked_slot", "leaks/slot", "enforce 1 a: open, drain", NO_LINGERING),
        ("lying_snapshot", "snapshot/connected", "enforce 1 a: open, drain", HURRY),
    ],
)
def test_a_fault_is_found_unaided_and_shortened_and_replayed(
    tmp_path, fault, name, shortest, options
):
    # One daemon at a time, so that the same scenario is always the first to show the fault.
    status, report = audit(tmp_path, faulty(fault), "-k", name, "--jobs", 1, *options)

    [finding] = report["findings"]
    assert (status, finding["rule"], scenario_of(finding)) == (1, name, shortest)
    assert "ran out of time" not in finding["detail"]
    again = replay(tmp_path, finding)
    assert again.returncode == 1
    assert f"FAILED {name}\n" in again.stdout and f"Scenario: {shortest}\n" in again.stdout


# Each scenario is the beginning of a fixed one, so a whole audit finds the fault too.
BREACHES = [
    ("warn_refuses", "cap/only-enforce-refuses", "warn 1 a b c: open"),
    ("starts_nothing", "cap/admitted-run", "enforce 1 a b: open"),
    ("snapshot_counts_starting_servers", "snapshot/counts", "enforce 2 a=hanging b c: open"),
    (
        "no_restart_at_a_full_cap",
        "cap/admitted-run",
        "enforce 2 a=slow b c d: open, open, restart a",
    ),
    ("snapshot_has_no_budget", "snapshot/counts", "enforce 1 a b: open"),
    ("snapshot_counts_no_refusal", "snapshot/refused", "enforce 1 a b: open"),
    ("snapshot_hides_refusals", "snapshot/refused", "enforce 1 a b: open"),
    ("never_rearms", "events/warning", "enforce 2 a=slow b c: open, open, close, drain, open"),
    ("no_hysteresis", "events/warning", "warn 4 a b c: open, open, kill a, break a, restart a"),
    ("sends_no_event", "events/batch", "enforce 1 a b: open"),
    ("batch_per_refusal", "events/batch", "enforce 2 a=slow b c d: open"),
    (
        "events_to_the_oldest_only",
        "events/same-for-all",
        "enforce 4 a b c=slow d e f: open+open+open, open+close, open",
    ),
    ("never_drains", "leaks/drain", "enforce 1 a b: open, restart b, drain"),
    ("hidden_leaked_slot", "leaks/slot", "enforce 1 a b: open, restart b, drain, restart b"),
    ("dies_on_sigterm", "leaks/sigterm", "enforce 2 a=hanging b c: open, open, sigterm"),
    ("no_watcher", "leaks/sigkill", "warn 8 a=hanging b: open, sigkill"),
]
# Where one value is wrong, the HTML report marks that value before the property.
WRONG_VALUES = {
    "snapshot_counts_starting_servers": "clientCount",
    "snapshot_has_no_budget": "workspace's budget",
    "snapshot_counts_no_refusal": "refusedCount",
    "snapshot_hides_refusals": "refused",
}


@pytest.mark.parametrize(("fault", "name", "scenario"), BREACHES, ids=[b[0] for b in BREACHES])
def test_a_fixed_scenario_shows_the_fault(tmp_path, fault, name, scenario):
    assert any(write(fixed).startswith(scenario) for fixed in FIXED)
    options = NO_LINGERING if name.startswith("leaks/") else HURRY
    options = [*options, "--html", tmp_path / "report.html"]

    status, report = audit(tmp_path, faulty(fault), "-k", name, "--scenario", scenario, *options)

    [finding] = report["findings"]
    assert (status, finding["rule"], scenario_of(finding)) == (1, name, scenario)
    page = parse((tmp_path / "report.html").read_bytes())
    assert ", ".join(actions(page)) == scenario.partition(": ")[2]
    assert first_difference(page)[0] == WRONG_VALUES.get(fault, name)
    assert texts(page, ".//tr[@class='wrong']/td")[-1] == finding["table"]["rows"][-1][1]


SHORTCOMINGS = [
    ("no_refill", "advice/refill", "enforce 2 a=crashing b c: open"),
    ("does_not_wait_for_an_exit", "advice/old-process-first", "warn 1 a=slow: open, restart a"),
    ("sends_no_event", "advice/prompt-batch", "enforce 2 a=hanging b c: open"),
    ("nothing_gives_way", "advice/idle-gives-way", "enforce 1 a b: open, close, restart b"),
]


@pytest.mark.parametrize(("fault", "name", "scenario"), SHORTCOMINGS)
def test_advice_is_reported_apart_and_fails_nothing(tmp_path, fault, name, scenario):
    command = [*faulty(fault), "--drain-delay", 300]

    status, report = audit(tmp_path, command, "--scenario", scenario, "--patience", 4)

    assert (status, report["findings"]) == (0, [])
    assert [advice["rule"] for advice in report["advice"]] == [name]


def test_every_property_and_all_advice_is_shown_to_fail():
    unaided = {"cap/enforced", "sharing/one-process", "snapshot/connected"}
    assert unaided | {name for _, name, _ in BREACHES} == NAMES
    assert {name for _, name, _ in SHORTCOMINGS} == {advice.name for advice in ADVICE}


def test_a_property_does_not_pass_on_a_scenario_that_was_not_played_to_its_end(tmp_path):
    scenario = "enforce 1 a b: open, drain, open, restart b"

    status, report = audit(
        tmp_path, faulty("never_drains"), "-k", "cap", "--scenario", scenario, *NO_LINGERING
    )

    assert (status, report["unfinished"], with_status(report, "passed")) == (2, 1, set())
    assert "add -k leaks/drain" in report["cases"][0]["note"]


def test_a_baseline_excuses_a_failure_until_it_passes(tmp_path):
    baseline, junit = tmp_path / "baseline.json", tmp_path / "junit.xml"
    only = ["-k", "cap/enforced", "--scenario", "enforce 1 a b: open, restart b"]
    baseline.write_text('{"version": 1, "failures": ["cap/enforced"]}')

    status, report = audit(
        tmp_path, faulty("restart_skips_the_gate"), *only, "--baseline", baseline
    )
    assert (status, with_status(report, "known")) == (0, {"cap/enforced"})

    status, report = audit(tmp_path, OURS, *only, "--baseline", baseline, "--junit", junit)
    assert (status, with_status(report, "stale")) == (1, {"cap/enforced"})
    assert ElementTree.parse(junit).find(".//testcase[@name='cap/enforced']/failure") is not None
