"""The audit of upstream's daemon finds what the baseline and the manual list, and nothing else."""

import json
import re
import shlex
from pathlib import Path

import pytest

from mcpslots_spec.daemon import PROPERTIES
from tests.support.audit import run
from tests.support.paths import ROOT
from tests.support.samples import blocks_of, matches
from tests.support.upstream import upstream_environment

PAGE = ROOT / "docs" / "upstream.md"
BASELINE = Path(__file__).with_name("upstream-baseline.json")
KNOWN = set(json.loads(BASELINE.read_text())["failures"])


@pytest.mark.timeout(900)
def test_the_manuals_command_finds_upstreams_faults_unaided(tmp_path):
    [sample] = blocks_of(PAGE)
    [(command, shown)] = sample.commands
    script = f"cd {shlex.quote(str(ROOT))} && {command}"

    done = run(tmp_path, ["sh", "-c", script], {"NODE_PATH": upstream_environment()["NODE_PATH"]})

    assert done.returncode == 1 and matches(shown, done.stdout), done.stdout + done.stderr
    assert set(re.findall(r"(?m)^FAILED (\S+/\S+)$", done.stdout)) == KNOWN
    assert f"{len(KNOWN)} failed, {len(PROPERTIES) - len(KNOWN)} passed" in done.stdout


def test_the_manual_explains_each_known_failure():
    assert set(re.findall(r"(?m)^\| `(\S+/\S+)` \|", PAGE.read_text())) == KNOWN
