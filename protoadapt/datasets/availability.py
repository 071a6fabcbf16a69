"""Finding out which data sets can be had, before a failed download aborts a pipeline."""

from protoadapt.datasets.catalogue import Dataset
from protoadapt.datasets.fetch import UnobtainableError
from protoadapt.datasets.obtain import obtain


def find_obtainable(datasets: list[Dataset]) -> tuple[list[Dataset], list[str]]:
    """The data sets, limited to the domains that could be fetched; and what to do about the rest."""
    obtainable, problems = [], []
    for dataset in datasets:
        domains = list(dataset.domains)
        for part in dataset.parts:
            try:
                obtain(dataset.limited_to([name for name in part.domains if name in dataset.domains]))
            except UnobtainableError as error:
                domains = [name for name in domains if name not in part.domains]
                problems.append(str(error))
        if (limited := dataset.limited_to(domains)).pairs():
            obtainable.append(limited)
    return obtainable, problems
