"""Runs the samples of a manual page, in order, in one shell.

- A `python` block is a whole program that exits 0.
- A `console` block has `$ command` lines, each followed by its output, where `...` is a wildcard.
  A command must exit 0, unless the next one is `echo $?`. One that ends in `&` is awaited until
  it has printed what the page shows, and is ended with the page.
- A comment before a block changes that: `<!-- file: NAME -->` saves the block, `<!-- interop -->`
  marks one that needs Node or Rust, and `<!-- checkout -->` one that needs the whole checkout.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count, pairwise
from pathlib import Path

from tests.support.paths import MCPSLOTS, ROOT
from tests.support.waiting import until

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^((?:<!--[^\n]*-->\n+)*)```(\w*)\n(.*?)^```$", re.M | re.S)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.M)
PATIENCE = 280


@dataclass
class Block:
    marks: list[str]
    language: str
    text: str

    @property
    def file(self):
        return next((m.removeprefix("file: ") for m in self.marks if m.startswith("file: ")), None)

    @property
    def commands(self):
        return COMMAND.findall(self.text)


def blocks_of(page):
    return [
        Block(re.findall(r"<!-- *(.*?) *-->", marks), language, text)
        for marks, language, text in BLOCK.findall(page.read_text(encoding="utf-8"))
    ]


def matches(shown, printed):
    pattern = "".join(
        r"(?:.*\n)*?" if line.strip() == "..." else _line_pattern(line) for line in _lines(shown)
    )
    return re.fullmatch(pattern, "".join(line + "\n" for line in _lines(printed))) is not None


def _lines(text):
    return [line.rstrip() for line in text.strip("\n").splitlines()]


def _line_pattern(line):
    return ".*".join(map(re.escape, line.split("..."))) + "\n"


def run_page(page, folder, interop=False):
    work = folder / "work"
    shutil.copytree(ROOT / "examples", work / "examples")
    blocks = blocks_of(page)
    if interop:
        (work / "node_modules").symlink_to(ROOT / "tests/interop/node_modules")
        # No marked block can depend on what follows the last one, and `make test` runs that.
        while "interop" not in blocks[-1].marks:
            blocks.pop()
    with _shell(folder, work) as shell:
        for block in blocks:
            if "checkout" in block.marks or ("interop" in block.marks and not interop):
                continue
            if block.file:
                (work / block.file).parent.mkdir(parents=True, exist_ok=True)
                (work / block.file).write_text(block.text, encoding="utf-8")
            elif block.language == "python":
                (folder / "sample.py").write_text(block.text, encoding="utf-8")
                shell.expect(f"python {folder / 'sample.py'}", "...")
            elif block.language == "console":
                assert block.text.startswith("$ "), f"no command in:\n{block.text}"
                for (command, shown), (following, _) in pairwise([*block.commands, ("", "")]):
                    shell.expect(command, shown, may_fail=following == "echo $?")


class _Shell:
    def __init__(self, process, folder):
        self._process = process
        self._files = (folder / f"output-{number}" for number in count())

    def expect(self, command, shown, may_fail=False):
        output, ended = next(self._files), next(self._files)
        self._process.stdin.write(
            f"(exit ${{status:-0}}); {{ {command}\n}} >{output} 2>&1 </dev/null\n"
            f"status=$?; echo $status >{ended}\n"
        )
        self._process.stdin.flush()
        status = until(lambda: ended.exists() and ended.read_text(), PATIENCE)
        if command.endswith("&"):
            shown += "..."
            with suppress(AssertionError):
                until(lambda: matches(shown, output.read_text(encoding="utf-8")))
        printed = output.read_text(encoding="utf-8")
        assert matches(shown, printed), f"$ {command}\n{printed}\nbut the page shows:\n{shown}"
        assert may_fail or int(status) == 0, f"$ {command}\n{printed}\nexit status {status}"


@contextmanager
def _shell(folder, work):
    (folder / "home").mkdir()
    environment = {
        "HOME": str(folder / "home"),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "LANG": "C.UTF-8",
        # rustup finds its compilers through the real home folder.
        "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
    }
    process = subprocess.Popen(
        ["bash"],
        stdin=subprocess.PIPE,
        cwd=work,
        env=environment,
        text=True,
        start_new_session=True,
    )
    try:
        yield _Shell(process, folder)
        process.communicate("kill $(jobs -p) 2>/dev/null; wait\n", PATIENCE)
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.communicate()
            if (folder / "home/.mcpslots").exists():  # The user's daemon has left the group.
                subprocess.run([MCPSLOTS, "stop", "--user"], env=environment, capture_output=True)
