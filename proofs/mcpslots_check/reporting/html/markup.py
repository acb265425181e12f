"""Builds HTML as a tree, so that no text can ever become markup."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias
from xml.etree.ElementTree import Element

from mcpslots_check.reporting.text import printable, shorten

LONGEST_TEXT = 20_000

Child: TypeAlias = Element | str | None


def tag(name: str, /, *children: Child, **attributes: str) -> Element:
    """Make an element. As in CSS, "p.note" is a `p` of the class "note".

    An underscore in an attribute's name stands for a hyphen. A child that is None is left out.
    """
    name, *classes = name.split(".")
    element = Element(name, {"class": " ".join(classes)} if classes else {})
    for key, value in attributes.items():
        element.set(key.replace("_", "-"), _safe(value))
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif child and len(element):
            element[-1].tail = (element[-1].tail or "") + _safe(child)
        elif child:
            element.text = (element.text or "") + _safe(child)
    return element


def table(name: str, columns: Sequence[str], rows: Iterable[Element]) -> Element:
    head = tag("tr", *(tag("th", column, scope="col") for column in columns))
    return tag(f"table.{name}", tag("thead", head), tag("tbody", *rows))


def _safe(text: str) -> str:
    return printable(shorten(text, LONGEST_TEXT))
