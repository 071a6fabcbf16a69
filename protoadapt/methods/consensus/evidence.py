"""The signs that a row is of no source class, or wrongly labelled. Each is a number or one for each row."""

import numpy as np
from scipy.special import softmax

from protoadapt.methods.consensus.names import Naming
from protoadapt.methods.consensus.self_training import Labels
from protoadapt.methods.consensus.space import Domains, Graph, Settings, group_means, top_two
from protoadapt.methods.prototypes import TINY, unit

Signs = dict[str, np.ndarray]
LEAST_ROOM = 0.2  # keeps the signs finite if the classes are all alike


def familiarity(labels: Labels) -> np.ndarray:
    """Each row's best match, to another row or to a class."""
    return np.maximum(labels.graph.closest, (labels.rows @ labels.prototypes.T).max(axis=1))


def strangeness(labels: Labels) -> np.ndarray:
    """How far a row's familiarity is below the usual, in units of its spread. It marks a lone stray."""
    gaps = np.median(own := familiarity(labels)) - own
    return np.maximum(gaps, 0) / (np.median(np.abs(gaps)) + 1 / len(gaps))


def row_signs(
    domains: Domains, metric: np.ndarray, labels: Labels, naming: Naming | None, settings: Settings
) -> tuple[Signs, Graph]:
    """Under the first metric, since a learnt one confirms its own mistakes; and the graph under it."""
    rows, prototypes = unit((domains.target - labels.shift) @ metric), unit(domains.class_means @ metric)
    graph, codes = Graph(rows, settings), labels.scores.argmax(axis=1)
    smooth = unit(graph.around(rows))
    cosines = smooth @ prototypes.T
    (first, second), closest_class = top_two(cosines), cosines.argmax(axis=1)

    # Each class shares one vote among the rows. Those that it chooses are its core in the target.
    votes = softmax(cosines / settings.temperature, axis=0)
    cores = unit(votes.T @ smooth)
    to_cores = smooth @ cores.T
    fit = np.maximum((cores * prototypes).sum(axis=1), TINY**0.5)
    presence = fit**2 / (fit**2).sum()
    good = presence @ fit  # the yardstick: how well a class that is present matches, under this shift

    source_means = group_means(unit(domains.source @ metric), domains.codes, len(prototypes))
    tightness = (source_means * prototypes).sum(axis=1)
    name_lead = name_margin = np.zeros_like(first)
    if naming:
        around = graph.around(naming.target)
        name_lead = naming.trust * (naming.lead(around) - naming.lead(naming.class_means)[codes])
        name_margin = naming.trust * np.subtract(*top_two(around @ naming.axes))

    wide_votes = np.sqrt(votes) / np.sqrt(votes).sum(axis=0)
    own = [first / good, to_cores.max(axis=1), (to_cores * fit).max(axis=1) / good]
    own += [np.log1p(len(rows) * wide_votes @ presence), name_lead]
    match, core, through_core, claim, name_lead = graph.raised(np.stack(own, axis=1), settings.reach).T
    # Among many or kindred classes even a wrong one matches well, and a small gap means more.
    chance = second.mean() / good
    room = np.sqrt(max(1 - chance * abs(chance), LEAST_ROOM))
    match, core, class_fit = 1 - (1 - np.stack([match, core, fit[closest_class] / good])) / room
    shortfall = (np.maximum(1 - through_core, 0) / room) ** 2
    signs = {
        "strangeness": strangeness(labels),
        "match": match,
        "core": core,
        "claim": claim,
        "shortfall": shortfall,
        "runner-up": second / good,
        "margin": (first - second) / room,
        "class fit": class_fit,
        "class tightness": tightness[closest_class] - tightness.mean(),
        "name lead": name_lead,
        "name margin": name_margin,
        "label likeness": labels.likeness.max(axis=1),
        "label margin": np.subtract(*top_two(labels.scores)),
        "label support": cosines[np.arange(len(rows)), codes] - first,
        "mean match": match.mean(),
        "mean shortfall": shortfall.mean(),
        "classes": np.array(len(prototypes)),
        "evenness": np.array(
            labels.evenness * (1 + len(prototypes) / len(rows))
        ),  # few rows are uneven by chance
    }
    return signs, graph
