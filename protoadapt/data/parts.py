"""One file may hold several parts: subsets such as train and test, or domains."""

from collections import Counter

import numpy as np

from protoadapt.data import ReadOptions, Samples
from protoadapt.data.class_names import loose_name
from protoadapt.errors import InputError
from protoadapt.messages import note, option, some

TRAINING = ("train", "training", "source", "src")


def part_option(how: ReadOptions) -> str:
    return option("source_part" if how.is_source else "target_part")


def chosen_part(whole: Samples, how: ReadOptions) -> Samples:
    rows = rows_of_part(whole.name, whole.domains, how)
    return whole if len(rows) == len(whole) else whole.take(rows)


def rows_of_part(where: str, domains: np.ndarray, how: ReadOptions) -> np.ndarray:
    """A row's domain may be several names, as in `amazon/train`. Any of them, or all, choose it."""
    if how.is_whole:
        return np.arange(len(domains))
    counts = Counter(domains.tolist()) if domains.any() else Counter()
    held = some([f"{name or 'none'}: {count:,}" for name, count in counts.items()], 10)
    names = {domain: {*map(loose_name, [domain, *domain.split("/")])} for domain in counts}
    if how.part is not None:
        wanted = [loose_name(each.strip()) for each in how.part.split(",")]
        if absent := [name for name in wanted if not any(name in each for each in names.values())]:
            has = f"its parts are {held}" if counts else "it has no column called split or domain"
            raise InputError(f"{where} has no part {absent[0]!r}: {has}")
        return np.flatnonzero(
            np.isin(domains, [each for each in counts if not names[each].isdisjoint(wanted)])
        )
    if len(counts) > 1 and where == how.on_both_sides:
        training = [each for each in counts if not names[each].isdisjoint(TRAINING)]
        if not 0 < len(training) < len(counts):
            raise InputError(
                f"{where} is both source and target; choose of its parts ({held}) with {part_option(how)}"
            )
        chosen = training if how.is_source else [each for each in counts if each not in training]
        note(f"{where}: the {'source' if how.is_source else 'target'} is its part {some(chosen)}")
        return np.flatnonzero(np.isin(domains, chosen))
    if len(counts) > 1:
        note(f"{where} holds several parts ({held}), which are taken as one; {part_option(how)} chooses")
    return np.arange(len(domains))
