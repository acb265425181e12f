"""Defines the option `--html`, and writes reports to files."""

import sys
from pathlib import Path

import click

from mcpslots_check.reporting.html.page import Page, to_html

FILE = click.Path(dir_okay=False, path_type=Path)


def _spare_other_files(context: object, parameter: object, path: Path | None) -> Path | None:
    """A slip such as `trace --html *.jsonl` must not replace a trace with a report."""
    if path and path.is_file() and path.suffix.lower() not in (".html", ".htm"):
        with path.open("rb") as file:
            if file.read(15) not in (b"", b"<!doctype html>"):
                raise click.BadParameter(f"{path} exists and is not an HTML report.")
    return path


html_option = click.option(
    "--html",
    type=FILE,
    callback=_spare_other_files,
    help="Also write the report as one HTML page.",
)


def write_html(path: Path | None, page: Page) -> None:
    if path:
        write_file(path, to_html(page))


def write_file(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        click.echo(f"Error: cannot write {path}: {error.strerror}", err=True)
        sys.exit(2)
