"""Says what a property expected after one step of a scenario, and what the audit saw."""

from collections.abc import Iterable, Iterator, Mapping
from math import inf

from mcpslots_check.reporting.text import counted
from mcpslots_check.reporting.timeline import Check, Verdict
from mcpslots_spec.daemon import Property, true_counts
from mcpslots_spec.scenario import Due
from mcpslots_spec.view import Event, View


def checks_of(prop: Property, view: View, is_broken: bool) -> tuple[Check, ...]:
    """Return the single values that are wrong, if any, and last the property as a whole."""
    # A play does not wait for a property that another play has broken, so it may be false here.
    holds = prop.applies(view) and prop.always(view) and prop.at_rest(view)
    verdict: Verdict = "breaks" if is_broken else "agrees" if holds else "not judged"
    values = _values(prop, view) if is_broken else ()
    wrong = (Check(name, str(due), str(got), "differs") for name, due, got in values if due != got)
    expected = _expected(prop, view) if prop.applies(view) else "The property does not apply here."
    return (*wrong, Check(prop.name, expected, _seen(prop, view), verdict))


def _values(prop: Property, view: View) -> Iterator[tuple[str, object, object]]:
    """Yield the name, the right value and the given value of the snapshot's exact parts."""
    snapshot, forecast = view.snapshot, view.forecast
    if snapshot is None:
        return
    if prop.name == "snapshot/connected":
        yield "connected", _names(view.serving), _names(snapshot.connected)
    if prop.name == "snapshot/refused" and forecast.is_exact and forecast.open_sessions:
        yield "refused", _names(forecast.refused), _names(snapshot.refused)
        if snapshot.cell:
            yield "refusedCount", len(forecast.refused), snapshot.cell["refusedCount"]
    if prop.name == "snapshot/counts":
        yield from ((name, true_counts(view)[name], n) for name, n in snapshot.counts.items())
        yield "budgetMode", forecast.mode, snapshot.mode
        if forecast.mode != "off":
            yield "clientBudget", forecast.cap, snapshot.cap
            for key, due in (("budget", forecast.cap), ("mode", forecast.mode)):
                yield f"workspace's {key}", due, snapshot.cell.get(key, "absent")
            least = len(view.serving)
            too_few = {name: n for name, n in snapshot.reserved.items() if n < least}
            yield from ((name, f"{least} or more", n) for name, n in too_few.items())


def _expected(prop: Property, view: View) -> str:
    """Give the property in this moment's names and numbers, or else in its general words."""
    match prop.name:
        case "cap/enforced":
            return f"running: at most {counted(view.forecast.cap, 'name')} at any time"
        case "cap/admitted-run":
            return f"running, and free to restart: {_names(view.forecast.must_run)}"
        case "leaks/slot":
            slots = counted(len(set(view.running)), "slot")
            return f"snapshot: at most {slots} reserved\nno restart refused while a slot is free"
        case _:
            return prop.statement


def _seen(prop: Property, view: View) -> str:
    """List the processes that run, and whatever else the property is about."""
    group, _, rule = prop.name.partition("/")
    lines = [f"running: {_names(view.running)}"]
    if view.refused_restarts:
        lines.append(f"restart refused: {_names(view.refused_restarts)}")
    if view.own_processes:
        lines.append(f"alive of the daemon and its descendants: {view.own_processes}")
    if rule in ("enforced", "old-process-first") and view.processes:
        peak = max(
            ([p.name, *p.beside] for p in view.processes), key=lambda n: (len(set(n)), len(n))
        )
        if sorted(peak) != sorted(view.running):
            lines.append(f"most at once so far: {_names(peak)}")
    if group == "sharing":
        lines.append(f"started so far: {_names(process.name for process in view.processes)}")
    if (group == "snapshot" or rule == "admitted-run") and view.serving != set(view.running):
        lines.append(f"have answered: {_names(view.serving)}")
    if rule == "admitted-run":
        lines.append(f"must run: {_names(view.forecast.must_run)}")
    if group == "snapshot" or rule in ("slot", "only-enforce-refuses"):
        lines += _snapshot(rule, view)
    if group == "events" or rule in ("prompt-batch", "only-enforce-refuses"):
        lines += _events(rule, view)
    return "\n".join(lines)


def _snapshot(rule: str, view: View) -> list[str]:
    if not (snapshot := view.snapshot):
        return []
    numbers = {**snapshot.counts, "budgetMode": snapshot.mode, "clientBudget": snapshot.cap}
    said = {
        "connected": f"connected {_names(snapshot.connected)}",
        "counts": _pairs(numbers),
        "slot": _pairs(snapshot.reserved) or "no reservedCount",
    }
    lines = [f"snapshot: {said.get(rule, f'refused {_names(snapshot.refused)}')}"]
    if rule in ("counts", "refused") and view.forecast.mode != "off":
        lines.append(
            f"its workspace cell: {_pairs({**snapshot.cell, **snapshot.reserved}) or 'none'}"
        )
    return lines


def _events(rule: str, view: View) -> list[str]:
    lines = []
    for number, (session, events) in enumerate(view.sessions, 1):
        shown = [
            _event(event, view.forecast.mode)
            for event in events
            if rule not in ("warning", "batch") or event.is_warning == (rule == "warning")
        ]
        got = ", ".join(shown[:8]) + (f" and {len(shown) - 8} more" if shown[8:] else "")
        due = {"warning": session.warnings, "batch": session.batches}.get(rule)
        if session.is_open or (due and len(shown) > due.most):
            lines.append(f"session {number} got: {got or 'none'}{_due(due) if due else ''}")
    return lines


def _event(event: Event, mode: str) -> str:
    kind = "warning" if event.is_warning else f"batch {' '.join(event.refused)}"
    text = f"{kind} at {event.data.get('reservedCount')} of {event.data.get('budget')}"
    usual = {"scope": "workspace", "mode": mode}
    odd = {key: event.data.get(key) for key in usual if event.data.get(key) != usual[key]}
    return f"{text} ({_pairs(odd)})" if odd else text


def _pairs(values: Mapping[str, object]) -> str:
    return ", ".join(f"{key} {'absent' if v is None else v}" for key, v in values.items())


def _due(due: Due) -> str:
    if due.most == inf:
        return f" (due: at least {due.least})"
    return f" (due: {due.least}{'' if due.most == due.least else f' to {due.most}'})"


def _names(names: Iterable[str]) -> str:
    return " ".join(sorted(names)) or "none"
