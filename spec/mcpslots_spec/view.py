"""A view is what the audit can see of a daemon from outside, at one moment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mcpslots_spec import pool
from mcpslots_spec.scenario import Forecast, SessionForecast


class Process(NamedTuple):
    name: str
    beside: tuple[str, ...]  # These name the other processes that were alive when this one started.
    ready: bool  # A process is ready once it has answered `initialize`.
    alive: bool


class Event(NamedTuple):
    """This is a budget event as one session received it."""

    is_warning: bool  # An event that is not a warning is a batch of refusals.
    refused: tuple[str, ...]
    data: Mapping[str, object]  # These are the event's fields as the daemon sent them.


class Snapshot(NamedTuple):
    mode: object
    cap: object
    connected: frozenset[str]
    refused: frozenset[str]
    # This has clientCount, and also liveCount and subprocessCount if the daemon gives them.
    counts: Mapping[str, object]
    # This has reservedCount and the length of reservedSlots, if the daemon gives them.
    reserved: Mapping[str, int]
    # This has the mode, budget and refusedCount of the snapshot's entry for the workspace. It is
    # empty if there is no such entry.
    cell: Mapping[str, object]


@dataclass(frozen=True)
class View:
    """A view holds all that was observed at one moment of a scenario, beside the forecast."""

    forecast: Forecast
    processes: Sequence[Process]  # This has every process that ever started.
    # Each session has a list of events, and each event has the number of the step in which it
    # arrived.
    events: Sequence[Sequence[tuple[int, Event]]]
    snapshot: Snapshot | None  # This is None once the daemon has been told to end.
    # These are the servers whose restart was refused in the latest step.
    refused_restarts: Sequence[str]
    # Once the daemon has been told to end, this counts it and its descendants that are still alive.
    own_processes: int

    @property
    def running(self) -> list[str]:
        return [process.name for process in self.processes if process.alive]

    @property
    def serving(self) -> set[str]:
        return {process.name for process in self.processes if process.alive and process.ready}

    @property
    def peaks(self) -> list[pool.View]:
        """Return what ran as each process started. The count cannot be higher between starts."""
        mode, cap = self.forecast.mode, self.forecast.cap
        moments = (map(pool.Key, (*process.beside, process.name)) for process in self.processes)
        return [pool.View(mode, cap, processes=tuple(keys)) for keys in moments]

    @property
    def sessions(self) -> list[tuple[SessionForecast, list[Event]]]:
        received = ([event for _, event in events] for events in self.events)
        return list(zip(self.forecast.sessions, received, strict=True))
