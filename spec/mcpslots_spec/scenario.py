"""A scenario is a series of steps that are done to a daemon from outside.

A forecast says what must follow from those steps, according to the budget's model. An outsider
knows neither the order of simultaneous requests nor when a daemon gives up on a failed server. The
forecast therefore gives ranges, and widens them wherever two correct daemons could differ. It
assumes that the daemon has come to rest before each step.
"""

from dataclasses import dataclass, field
from math import inf
from typing import Literal, NamedTuple, TypeAlias

from mcpslots_spec import budget
from mcpslots_spec.vocabulary import Mode

Kind: TypeAlias = Literal["healthy", "slow", "hanging", "crashing"]
Verb: TypeAlias = Literal[
    "open",  # Open a new session, which discovers every server.
    "close",  # Close the oldest open session.
    "close-newest",
    "restart",  # Ask the daemon to restart a server.
    "kill",  # Kill a server's process without telling the daemon.
    "break",  # Kill a server's process, and make the server crash at every later start.
    "drain",  # Close every session, and wait for the servers to stop.
    "sigterm",  # Send this signal to the daemon.
    "sigkill",
]


class Action(NamedTuple):
    verb: Verb
    server: str = ""


Step: TypeAlias = tuple[Action, ...]  # The actions of one step are done at the same time.


@dataclass(frozen=True)
class Scenario:
    mode: Mode
    cap: int
    servers: tuple[tuple[str, Kind], ...]  # They are in the order of the config.
    steps: tuple[Step, ...]


@dataclass
class Due:
    """A session must have at least `least` events of one type, and may have up to `most`."""

    least: int = 0
    most: float = 0


@dataclass
class SessionForecast:
    opened_in: int  # This is the number of the step that opened the session.
    is_open: bool = True
    warnings: Due = field(default_factory=Due)
    batches: Due = field(default_factory=Due)
    # This maps a step's number to the most warnings and batches that the session may have been sent
    # by the end of that step.
    most_by: dict[int, tuple[float, float]] = field(default_factory=dict)


def first_discovery(scenario: Scenario) -> budget.State:
    """Return the model's budget after one discovery pass over all servers."""
    state = budget.begin_bulk_pass(budget.State(scenario.mode, scenario.cap)).state
    for name, _ in scenario.servers:
        state, result, _ = budget.try_reserve(state, name, None)
        if result == "refused":
            state = budget.record_refusal(state, name, "stdio", None).state
    return budget.end_bulk_pass(state, None).state


class Forecast:
    def __init__(self, scenario: Scenario) -> None:
        model = first_discovery(scenario)
        self.mode, self.cap = scenario.mode, scenario.cap
        self.kinds = dict(scenario.servers)
        self.refused = tuple(model.last_refused)
        self.admitted = self.kinds.keys() - self.refused
        self.reaches_warning = not model.armed
        self.steps: list[Step] = []
        self.sessions: list[SessionForecast] = []
        # This stays true while no server has been told to stop, or given a reason to.
        self.undisturbed = not self.failing
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.fresh = True  # No slot is held, and the warning is armed.
        self.unsteady = self.failing  # These servers may have lost their slots.
        # If this is true, other servers than the admitted ones may hold slots.
        self.reshuffled = False

    @property
    def failing(self) -> set[str]:
        return {name for name, kind in self.kinds.items() if kind in ("hanging", "crashing")}

    @property
    def open_sessions(self) -> list[SessionForecast]:
        return [session for session in self.sessions if session.is_open]

    @property
    def must_run(self) -> set[str]:
        """Return the servers that are sure to hold a slot and to work."""
        if not self.open_sessions or self.reshuffled:
            return set()
        return self.admitted - self.unsteady

    @property
    def is_exact(self) -> bool:
        """Does every discovery refuse just what the first one did?"""
        return not self.unsteady and not self.reshuffled

    def just_did(self, verb: Verb) -> bool:
        return any(action.verb == verb for step in self.steps[-1:] for action in step)

    def advance(self, step: Step) -> None:
        if self.just_did("drain"):
            self._start_afresh()
        self.steps.append(step)
        before = self.open_sessions
        for action in step:
            self._close(action.verb)
            if action.verb == "break":
                self.kinds[action.server] = "crashing"
            if action.verb in ("kill", "break"):
                self.unsteady.add(action.server)
        staying = self.open_sessions
        new = [SessionForecast(len(self.steps)) for action in step if action.verb == "open"]
        restarted = [action.server for action in step if action.verb == "restart"]
        self.sessions += new

        # When no session holds the slots, each is either free or ready to give way. An outsider
        # cannot tell which.
        if not staying and (restarted or (self.unsteady and not self.fresh)):
            self.reshuffled = True
        if (before and not staying) or any(a.server or a.verb.startswith("sig") for a in step):
            self.undisturbed = False
        self._expect_warnings(before, staying, new)
        self._expect_batches(before, new, restarted)
        for session in self.open_sessions:
            session.most_by[len(self.steps)] = session.warnings.most, session.batches.most
        self.fresh = self.fresh and not new and not restarted

    def repeat_restart(self, name: str) -> None:
        self._expect_batches(self.open_sessions, [], [name])

    def _close(self, verb: Verb) -> None:
        sessions = self.open_sessions
        closing = {"close": sessions[:1], "close-newest": sessions[-1:], "drain": sessions}
        for session in closing.get(verb, ()):
            session.is_open = False

    def _expect_warnings(
        self,
        before: list[SessionForecast],
        staying: list[SessionForecast],
        new: list[SessionForecast],
    ) -> None:
        if not self.reaches_warning:
            return
        if not staying:
            for session in new:
                # Of simultaneous sessions, one may be created after the other's warning.
                certain = self.fresh and self.is_exact and len(new) == 1
                session.warnings = Due(int(certain), 1 if self.fresh else inf)
        may_rearm = self.open_sessions and 8 * len(self.must_run) < 3 * self.cap
        # A warning that one session may still get can reach them all. A session that is closing may
        # also see the warning of the session that replaces it.
        unbounded = any(session.warnings.most == inf for session in self.open_sessions)
        if may_rearm or unbounded:
            for session in (*before, *new):
                session.warnings.most = inf

    def _expect_batches(
        self, before: list[SessionForecast], new: list[SessionForecast], restarted: list[str]
    ) -> None:
        if not self.refused:
            return
        # A daemon may report a refused restart as a batch of one.
        refusable = [name for name in restarted if name not in self.must_run]
        for session in (*before, *new):
            # Simultaneous passes may nest, and so share a batch.
            session.batches.least += bool(new and self.is_exact and session.is_open)
            session.batches.most += len(new) + len(refusable)
