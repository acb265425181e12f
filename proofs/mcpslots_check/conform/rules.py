"""Each failure is reported under one of these rules. docs/conformance.md has the same words."""

RULES = {
    "untracked": "In mode off, or with no cap, tryReserve always answers reserved, release answers "
    "false, and nothing is held, listed or emitted.",
    "already-held": "A name that holds a slot gets already_held, and nothing changes.",
    "cap": "A new name is refused exactly when the mode is enforce and all slots are taken, and "
    "then nothing changes. Otherwise it takes a slot and gets reserved.",
    "release": "A release frees the slot of that name alone and answers true, or answers false if "
    "the name holds none.",
    "slots-only": "Only tryReserve and release have a result or change the slots.",
    "warning": "One budget_warning is emitted by the reservation that reaches 75% of the cap "
    "(4 * reserved >= 3 * cap), even inside a pass.",
    "re-arm": "After a warning, the next is emitted at 75% only if the count has meanwhile been "
    "strictly under 37.5% of the cap (8 * reserved < 3 * cap).",
    "warn-never-refuses": "In mode warn, recordRefusal does nothing.",
    "batch": "Recorded refusals are emitted once, as one refused_batch: when the outermost pass "
    "ends, or at once outside a pass. A name keeps its first place and takes its last transport. "
    "An empty batch is not emitted, and endBulkPass does nothing with no pass open.",
    "last-refused": "The refused names are those of the latest batch, in its order. Only a new "
    "batch, or the opening of an outermost pass, changes them.",
    "event-fields": "An event has all its fields: the cap, the mode, and the counts at the moment "
    "of emitting. With no source for it, liveCount is the reserved count.",
    "names": "A name is an opaque string. It is compared exactly and comes back unchanged, and "
    "nothing depends on how it is spelled.",
    "fresh": "Each case starts from a fresh budget, and always gets the same answer.",
    "no-error": "Every call is valid in every state, so no case ends in an error.",
}
