"""The audit tells a daemon whose events are late from one whose events are lost."""

import sys
from pathlib import Path

import pytest

from tests.support.audit import OURS, audit, with_status

pytestmark = pytest.mark.checkers
PROXY = [sys.executable, Path(__file__).with_name("event_proxy.py")]
# Alone, this property waits for no event, so the audit moves on while they are held back.
ONLY = ["-k", "events/same-for-all", "--scenario", "enforce 1 a b: open, open, open, open"]


def test_a_daemon_that_holds_its_events_for_two_steps_passes(tmp_path):
    status, report = audit(tmp_path, [*PROXY, "holds", "{port}", *OURS], *ONLY)

    assert (status, with_status(report, "passed")) == (0, {"events/same-for-all"})


@pytest.mark.parametrize("habits", ["loses", "holds,loses"])
def test_a_daemon_that_loses_events_fails_however_slow_it_is(tmp_path, habits):
    status, report = audit(tmp_path, [*PROXY, habits, "{port}", *OURS], *ONLY, "--patience", 2)

    assert (status, with_status(report, "failed")) == (1, {"events/same-for-all"})
