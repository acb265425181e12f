"""The proofs take it on trust that stand-ins behave like real containers."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcpslots_check.budget.sameness import same
from mcpslots_check.budget.stand_ins import NAME, AnyFrozenSet, AnyMap, AnySet, Unsupported

seeded = settings(derandomize=True, database=None, deadline=None)
names = st.lists(st.sampled_from("abcn"), unique=True)


def shape(real):
    return "n" in real, len(real) - ("n" in real)


def agree(stand_in, real):
    return (NAME in stand_in, len(stand_in), bool(stand_in)) == ("n" in real, len(real), bool(real))


@seeded
@given(names, st.lists(st.sampled_from(["add", "remove"])))
def test_a_set(start, methods):
    real, stand_in = set(start), AnySet(*shape(start))
    for method in methods:
        if method == "remove" and "n" not in real:
            with pytest.raises(KeyError):
                stand_in.remove(NAME)
        else:
            getattr(real, method)("n")
            getattr(stand_in, method)(NAME)
        assert agree(stand_in, real)


@seeded
@given(names, st.sampled_from(["union", "difference"]))
def test_a_frozen_set(start, method):
    real, stand_in = frozenset(start), AnyFrozenSet(*shape(start))
    assert agree(getattr(stand_in, method)([NAME]), getattr(real, method)(["n"]))
    assert agree(stand_in, real)


@seeded
@given(names, *[st.lists(st.sampled_from(["sse", "http"]), max_size=2)] * 2)
def test_maps_that_are_called_the_same_have_the_same_items(start, left, right):
    base, base_stand_in = dict.fromkeys(start, "stdio"), AnyMap("base", *shape(start))
    items, stand_ins = [], []
    for writes in (left, right):
        real, stand_in = base.copy(), base_stand_in.copy()
        for transport in writes:
            real["n"] = stand_in[NAME] = transport
        assert agree(stand_in, real) and agree(base_stand_in, base)
        items.append(list(real.items()))
        stand_ins.append(stand_in)
    assert not same(*stand_ins) or items[0] == items[1]


@pytest.mark.parametrize(
    "use", [list, hash, repr, lambda c: c == c, lambda c: "other" in c, lambda c: c.copy().pop()]
)
@pytest.mark.parametrize("container", [AnySet, AnyFrozenSet, lambda *shape: AnyMap("", *shape)])
def test_anything_else_fails_loudly(container, use):
    with pytest.raises(Unsupported):
        use(container(True, 1))
