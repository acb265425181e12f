"""The three example adapters conform."""

import json
import os
import subprocess

import pytest

from mcpslots_check.conform.suite.catalog import all_cases
from tests.proofs.conform.commands import OUR_ADAPTER, check
from tests.support.paths import ROOT

ADAPTERS = ROOT / "examples/adapters"


def assert_passes_every_case(*adapter, **options):
    done = check("conform", "--json", "--timeout", 120, "--", *adapter, **options)
    report = json.loads(done.stdout)
    assert (report["error"], report["findings"], done.returncode) == (None, [], 0)
    assert report["counts"] == {"passed": len(all_cases())}


def test_our_adapter_carries_every_name_call_and_cap():
    """The sample of docs/porting.md runs the whole suite on the class behind it."""
    filters = ("names", "fresh", "batches/transports", "caps/huge", "caps/none", "random")
    done = check("conform", *(f"--filter={text}" for text in filters), "--", *OUR_ADAPTER)
    assert done.returncode == 0, done.stdout


def test_upstream_conforms(tmp_path):
    scratch_home = os.environ | {"HOME": str(tmp_path)}
    folder = ROOT / "tests/interop"
    assert_passes_every_case("node", ADAPTERS / "upstream.mjs", cwd=folder, env=scratch_home)


# As a minifier leaves it: no spaces, and other names for the class and its export. The first
# chunk only calls the methods, and must not be loaded.
MINIFIED = {
    "a.js": "throw Error('loaded');b.tryReserve(n);b.recordRefusal(n,t);b.beginBulkPass();"
    "b.getRefusedServerNames()",
    "b.js": "var e=class{},t=class{tryReserve(e){return'reserved'}release(e){return!1}"
    "recordRefusal(e,t){}beginBulkPass(){}endBulkPass(){}getReservedSlots(){return[]}"
    "getRefusedServerNames(){return[]}};export{e as a,t as b};",
}


@pytest.mark.parametrize(
    ("chunks", "status", "message"),
    [(["a.js", "b.js"], 0, "PASSED"), (["a.js"], 2, "exports a class with tryReserve")],
    ids=["with the class", "without it"],
)
def test_upstreams_adapter_searches_a_minified_build(tmp_path, chunks, status, message):
    (tmp_path / "package.json").write_text('{"type": "module"}')
    (tmp_path / "chunks").mkdir()
    for name in chunks:
        (tmp_path / "chunks" / name).write_text(MINIFIED[name])
    adapter = ["node", ADAPTERS / "upstream.mjs", tmp_path]

    done = check("conform", "-k", "transitions/off/cap-1", "--", *adapter)

    assert (done.returncode, message in done.stdout + done.stderr) == (status, True)


def test_the_rust_port_conforms(tmp_path):
    build = ["rustc", "-O", "--edition", "2021", "-D", "warnings", ADAPTERS / "rust/main.rs"]
    subprocess.run([*build, "-o", tmp_path / "adapter"], check=True)
    assert_passes_every_case(tmp_path / "adapter")
