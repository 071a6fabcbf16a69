"""Write all of a data set's features to one file."""

from dataclasses import replace

import numpy as np

from protoadapt.config import Params
from protoadapt.data import Samples
from protoadapt.data.feature_files import write_features
from protoadapt.data.public_sets import obtain
from protoadapt.data.sides import read_own
from protoadapt.run.embed import embed, embed_own
from protoadapt.stages import VIEWS_FILE, features_file, run_stage
from protoadapt.storage import read_json


def main(params: Params, name: str) -> None:
    write_features(features_file(name), table_of(params, name, **read_json(VIEWS_FILE)))


def table_of(params: Params, name: str, with_views: bool, rotations: bool = False) -> Samples:
    """All its domains, with features."""
    options = params.options(name)
    view_pairs = options.view_pairs * with_views
    if name not in params.own:
        table = obtain(params.dataset(name))
        return table if table.has_features else embed([[table]], options, view_pairs, rotations=rotations)[0]
    given = read_own(*params.own[name].inputs(), options.of_source(), options.of_target())
    sides = [side.take(side.readable_rows()) for side in embed_own(given, options, view_pairs, rotations)]
    domains = ["source", "target"] if given.sources else ["target"]
    return replace(Samples.joined(sides), domains=np.repeat(domains, list(map(len, sides))))


if __name__ == "__main__":
    run_stage(main)
