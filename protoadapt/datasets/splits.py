"""Which classes each side of a task holds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from protoadapt.datasets.folders import natural_key
from protoadapt.errors import InputError

SETTINGS = ("closed", "partial", "open", "universal")


@dataclass(frozen=True)
class Split:
    """Each group is a list of class names, or a count of the next unused classes in alphabetical order.

    `Split()` leaves both domains as they are.
    """

    shared: Sequence[str] | int = 0
    source_only: Sequence[str] | int = 0
    target_only: Sequence[str] | int = 0

    def sides(self, classes: Iterable[str]) -> tuple[list[str], list[str]]:
        """The source's classes and the target's, out of all that the data set has."""
        classes = sorted(set(classes), key=natural_key)
        if self == Split():
            return classes, classes
        groups = (self.shared, self.source_only, self.target_only)
        named = [name for group in groups if not isinstance(group, int) for name in group]
        for name in named:
            if name not in classes:
                raise InputError(f"the split names {name!r}, which is not one of {', '.join(classes)}")
            if named.count(name) > 1:
                raise InputError(f"the split names {name!r} twice")
        needed = len(named) + sum(group for group in groups if isinstance(group, int))
        if needed > len(classes):
            raise InputError(f"the split needs {needed} classes, but the data set has {len(classes)}")
        unused = (name for name in classes if name not in named)
        shared, source_only, target_only = (
            [next(unused) for _ in range(group)] if isinstance(group, int) else list(group)
            for group in groups
        )
        return shared + source_only, shared + target_only
