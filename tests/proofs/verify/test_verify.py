import json
import multiprocessing
import os
import pickle
import shutil
import subprocess
from functools import partial
from pathlib import Path

import pytest

import mcpslots_spec
from mcpslots_check.cli.verify import _all_jobs
from mcpslots_check.verify import report
from mcpslots_check.verify.job import Job, Outcome, Property
from mcpslots_check.verify.runner import run_jobs
from tests.support.paths import MCPSLOTS_CHECK

CLAIM = Property("p", "A claim.")


def verify(folder, *arguments):
    return subprocess.run(
        [MCPSLOTS_CHECK, "verify", *arguments],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": str(folder)},
        capture_output=True,
        text=True,
    )


def install_faulty_model(folder, old, new):
    copy = shutil.copytree(Path(mcpslots_spec.__file__).parent, folder / "mcpslots_spec")
    (copy / "budget.py").write_text((copy / "budget.py").read_text().replace(old, new))


def test_a_green_run_gives_json_and_progress_and_leaves_no_file(tmp_path):
    done = verify(tmp_path, "--only", "initial-state", "--only", "random/model", "--json")
    assert done.returncode == 0
    proof, random = json.loads(done.stdout)["properties"]
    assert (proof["method"], proof["reach"], proof["verdict"]) == ("proof", "all inputs", "holds")
    assert "examples" in random["reach"]
    assert "[2/2]" in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_faulty_installed_model_is_exit_1_with_the_counterexample(tmp_path):
    install_faulty_model(tmp_path, "Step(state, False)", "Step(state, True)")
    done = verify(tmp_path, "--only", "proof/release")
    assert done.returncode == 1
    assert "call:     release(NAME)" in done.stdout
    assert "0 of 1 properties hold, 1 refuted" in done.stdout


def test_a_model_that_does_not_load_is_exit_2(tmp_path):
    install_faulty_model(tmp_path, "def release(", "def release((")
    done = verify(tmp_path)
    assert done.returncode == 2
    assert "cannot load the checks: SyntaxError" in done.stderr


def test_a_filter_that_selects_nothing_is_exit_2(tmp_path):
    done = verify(tmp_path, "--only", "warnnig")
    assert done.returncode == 2
    assert "no property has 'warnnig'" in done.stderr


def test_a_time_out_is_exit_1(tmp_path):
    done = verify(tmp_path, "--only", "refinement", "--time-limit", "0.01")
    assert done.returncode == 1
    assert "Timed out after 0.01 s." in done.stdout


@pytest.mark.parametrize(
    "run, time_limit, verdict, detail, status",
    [
        (partial(exec, "import time; time.sleep(999)"), 1, "not proved", "Timed out", 1),
        (dict, 200, "not proved", "no verdict", 1),
        (partial(os._exit, 0), 200, "could not run", "ended with status 0", 2),
        (partial(int, "x"), 200, "could not run", "ValueError", 2),
    ],
    ids=["hangs", "says nothing", "exits", "raises"],
)
def test_a_job_that_misbehaves_never_passes(run, time_limit, verdict, detail, status):
    rows = report.merge(run_jobs([Job("proof", (CLAIM,), run, time_limit)], workers=2))
    assert [row.verdict for row in rows] == [verdict]
    assert detail in rows[0].detail
    assert report.exit_status(rows) == status
    assert multiprocessing.active_children() == []


def test_the_costliest_job_starts_first():
    jobs = [Job("proof", (CLAIM,), dict, cost=cost) for cost in (1, 3, 2)]
    assert [job.cost for job, _ in run_jobs(jobs, workers=1)] == [3, 2, 1]


def test_every_job_can_be_sent_to_a_new_process_where_there_is_no_fork():
    for job in _all_jobs(deep=True):
        assert pickle.loads(pickle.dumps(job)).properties == job.properties


def test_a_shared_property_gets_its_worst_verdict():
    job = Job("search", (CLAIM,), dict)
    outcomes = [Outcome("holds", "3 states"), Outcome("refuted", "", "why"), Outcome("holds", "")]
    (row,) = report.merge((job, {"p": outcome}) for outcome in outcomes)
    assert (row.verdict, row.reach, row.detail) == ("refuted", "", "why")


def test_the_states_of_a_propertys_searches_add_up():
    job = Job("search", (CLAIM,), dict)
    (row,) = report.merge((job, {"p": Outcome("holds", "part", states=n)}) for n in (600, 700))
    assert row.reach == "1,300 states"


def test_no_rows_are_no_pass():
    assert report.exit_status([]) == 2
