"""Defines the options with which `conform` and `vectors` choose their random cases."""

import secrets

import click

from mcpslots_check.conform.suite.catalog import RANDOM_CASES


def _parse_seed(context: click.Context, parameter: click.Parameter, text: str) -> int:
    if text == "random":
        return secrets.randbelow(10**6)
    try:
        return int(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is neither an integer nor 'random'.") from None


seed_option = click.option(
    "--seed",
    default="0",
    show_default=True,
    metavar="N|random",
    callback=_parse_seed,
    help="The seed of the random cases.",
)
random_option = click.option(
    "--random-cases",
    type=click.IntRange(0, 100_000),
    default=RANDOM_CASES,
    show_default=True,
    help="How many random cases follow the fixed ones.",
)
