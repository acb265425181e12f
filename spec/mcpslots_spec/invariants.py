"""These invariants are true of every state that a budget can reach."""

from mcpslots_spec.budget import State


def within_cap(state: State) -> bool:
    """In enforce mode, no more slots are held than the cap."""
    return state.mode != "enforce" or state.cap is None or len(state.held) <= state.cap


def untracked_holds_nothing(state: State) -> bool:
    """In mode off, or without a cap, no slot is held and the warning stays armed."""
    if state.mode == "off" or state.cap is None:
        return len(state.held) == 0 and state.armed
    return True


def warning_follows_count(state: State) -> bool:
    """An armed budget is under 75% of its cap, and a disarmed one is at 37.5% or more."""
    if state.cap is None:
        return True
    if state.armed:
        return 4 * len(state.held) < 3 * state.cap
    return 8 * len(state.held) >= 3 * state.cap


def only_enforcing_refuses(state: State) -> bool:
    """Refusals are kept only in enforce mode with a cap."""
    if state.mode == "enforce" and state.cap is not None:
        return True
    return len(state.queued) == 0 and len(state.last_refused) == 0


def no_pass_ends_twice(state: State) -> bool:
    """The number of open passes is never negative."""
    return state.open_passes >= 0


def refusals_wait_only_in_a_pass(state: State) -> bool:
    """Outside a pass nothing is queued. Inside one, the last-refused list is empty."""
    if state.open_passes == 0:
        return len(state.queued) == 0
    return len(state.last_refused) == 0


INVARIANTS = (
    within_cap,
    untracked_holds_nothing,
    warning_follows_count,
    only_enforcing_refuses,
    no_pass_ends_twice,
    refusals_wait_only_in_a_pass,
)


def is_valid(state: State) -> bool:
    return all(invariant(state) for invariant in INVARIANTS)
