"""What etcd holds for one fleet: its cap and mode, and the line of claims."""

from typing import Literal, NamedTuple, TypeAlias

from mcpslots_spec.vocabulary import Mode

ClaimState: TypeAlias = Literal["held", "leaving", "waiting"]


class Terms(NamedTuple):
    cap: int
    mode: Mode

    def __str__(self) -> str:
        return f"cap {self.cap} in mode {self.mode}"


class Claim(NamedTuple):
    """Claims sort into the order of the line."""

    born: int  # the revision that created it; 0 in a request
    id: str  # never used again, so that a request which etcd gets twice or late does no harm
    lease: int
    server: str
    daemon: str
    is_leaving: bool = False  # its server gives way to a claim that waits


class Change(NamedTuple):
    """All that one revision of etcd did to the fleet's keys."""

    revision: int
    written: tuple[Claim, ...] = ()
    deleted: tuple[str, ...] = ()
    terms: Terms | None = None  # if they were written


class Ledger(NamedTuple):
    """The fleet as it was at one revision."""

    revision: int = 0
    terms: Terms | None = None
    claims: tuple[Claim, ...] = ()

    @property
    def holders(self) -> tuple[Claim, ...]:
        terms = self.terms
        return self.claims[: terms.cap] if terms and terms.mode == "enforce" else self.claims

    @property
    def states(self) -> list[tuple[Claim, ClaimState]]:
        held = len(self.holders)
        return [
            (claim, "leaving" if claim.is_leaving else "held" if place < held else "waiting")
            for place, claim in enumerate(self.claims)
        ]

    def after(self, change: Change) -> "Ledger":
        """A reply may have brought the ledger further than the watch has come."""
        if change.revision <= self.revision:
            return self
        replaced = {*change.deleted, *(claim.id for claim in change.written)}
        kept = (claim for claim in self.claims if claim.id not in replaced)
        claims = tuple(sorted((*kept, *change.written)))
        return Ledger(change.revision, change.terms or self.terms, claims)
