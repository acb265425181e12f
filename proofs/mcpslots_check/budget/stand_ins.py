"""A stand-in represents every name, set of names or map of refusals at once, whatever its size.

CrossHair cannot cover all values of a set or a string. But a call mentions only one name, so a set
need only say whether it holds that name, and how many others. A map is an unknown base with a log
of the writes to it. Any use that a stand-in cannot answer truthfully raises `Unsupported`.
"""

from typing import NoReturn

from mcpslots_spec.vocabulary import Transport


class Unsupported(BaseException):
    """This is not an `Exception`, so that the code under proof cannot catch it by accident."""


class _Opaque:
    what: str
    real: type

    def _refuse(self, *arguments: object) -> NoReturn:
        raise Unsupported(f"the code compares, hashes, prints or iterates {self.what}")

    __eq__ = __ne__ = __hash__ = __iter__ = __repr__ = __str__ = __format__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = _refuse

    def __getattr__(self, method: str) -> NoReturn:
        # The real thing has the method, so an AttributeError would be a false counterexample.
        if not method.startswith("_") and hasattr(self.real, method):
            raise Unsupported(f"the code uses .{method} of {self.what}")
        raise AttributeError(method)


class AnyName(_Opaque):
    """This stands for every name. Code that looks at it, as a special case must, ends the proof."""

    what, real = "a server name", str
    __bool__ = __len__ = __contains__ = __getitem__ = _Opaque._refuse

    def __ch_pytype__(self) -> type:
        """Return the type that `type` and `isinstance` see under CrossHair."""
        return str


NAME = AnyName()


class _Container(_Opaque):
    def __init__(self, has_name: bool, others: int) -> None:
        self.has_name = has_name
        self.others = others

    def __contains__(self, name: object) -> bool:
        self._expect(name)
        return self.has_name

    def __len__(self) -> int:
        return self.others + self.has_name

    def __bool__(self) -> bool:
        return bool(self.others + self.has_name > 0)

    def _expect(self, name: object) -> None:
        if name is not NAME:
            raise Unsupported(f"the code uses {self.what} with another name than the call's")


class AnyFrozenSet(_Container):
    what, real = "the set of held names", frozenset

    def union(self, names: list[object]) -> "AnyFrozenSet":
        (name,) = names
        self._expect(name)
        return AnyFrozenSet(True, self.others)

    def difference(self, names: list[object]) -> "AnyFrozenSet":
        (name,) = names
        self._expect(name)
        return AnyFrozenSet(False, self.others)


class AnySet(_Container):
    what, real = "the set of held names", set

    def add(self, name: object) -> None:
        self._expect(name)
        self.has_name = True

    def remove(self, name: object) -> None:
        if name not in self:
            raise KeyError("the name is not in the set")
        self.has_name = False


class AnyMap(_Container):
    """Two maps with the same `base` and `writes` have the same items in the same order."""

    what, real = "a map of refusals", dict

    def __init__(
        self, base: str, has_name: bool, others: int, writes: tuple[Transport, ...] = ()
    ) -> None:
        super().__init__(has_name, others)
        self.base = base
        self.writes = writes

    def copy(self) -> "AnyMap":
        return AnyMap(self.base, self.has_name, self.others, self.writes)

    def __setitem__(self, name: object, transport: Transport) -> None:
        self._expect(name)
        self.has_name = True
        self.writes = (*self.writes, transport)
