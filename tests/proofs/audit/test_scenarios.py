from itertools import islice
from typing import get_args

import pytest

from mcpslots_check.audit.notation import MEANINGS, explain_step, parse, write
from mcpslots_check.audit.scenarios import FIXED, generate, size, smaller
from mcpslots_check.reporting.text import CouldNotRun
from mcpslots_spec.scenario import Kind, Verb

GENERATED = list(islice(generate(0), 100))


def test_a_seed_decides_the_scenarios():
    assert list(islice(generate(0), 100)) == GENERATED != list(islice(generate(1), 100))


@pytest.mark.parametrize("scenarios", [FIXED, GENERATED], ids=["fixed", "generated"])
def test_every_action_kind_and_mode_is_played(scenarios):
    steps = [step for scenario in scenarios for step in scenario.steps]
    assert {action.verb for step in steps for action in step} == set(get_args(Verb))
    assert {kind for s in scenarios for _, kind in s.servers} == set(get_args(Kind))
    assert {s.mode for s in scenarios} == {"off", "warn", "enforce"}
    assert any(len(step) > 1 for step in steps)


def test_every_scenario_that_a_finding_could_show_can_be_replayed():
    for scenario in (*FIXED, *GENERATED):
        forms = smaller(scenario)
        assert forms and all(size(form) < size(scenario) for form in forms)
        assert all(parse(write(form)) == form for form in (scenario, *forms))


def test_every_action_can_be_told_in_words():
    assert MEANINGS.keys() == set(get_args(Verb))
    [step] = parse("warn 1 a: open+kill a").steps
    assert explain_step(step) == "a session opens while the process of a is killed"


def test_spacing_is_free():
    typed = " enforce\t2  a b=slow :open + open ,restart\u00a0 b\r\n"
    assert write(parse(typed)) == "enforce 2 a b=slow: open+open, restart b"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "needs a mode, a cap"),
        ("enforce 1: open", "needs a mode, a cap"),
        ("strict 1 a: open", "'strict' is no mode"),
        ("warn 0 a: open", "positive integer"),
        ("warn 1 a a: open", "named twice"),
        ("warn 1 ../a: open", "small letters"),
        ("warn 1 a=ill: open", "'ill' is no kind of server"),
        ("warn 1 a:", "'' is no action"),
        ("warn 1 a: open a", "takes no server"),
        ("warn 1 a: restart b", "'b' is no server to restart"),
        ("warn 1 a: open+drain", "a step of its own"),
        ("warn 1 a: sigterm, open", "the last step"),
        pytest.param("warn 1 a: " + "open+" * 200 + "open", "200 actions", id="long"),
    ],
)
def test_a_scenario_that_cannot_be_read_says_why(text, cause):
    with pytest.raises(CouldNotRun, match=cause):
        parse(text)
