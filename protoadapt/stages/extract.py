"""Write all of a data set's features to one file."""

from dataclasses import replace

import numpy as np

from protoadapt.data import Samples
from protoadapt.data.duplicates import note_shared_images
from protoadapt.data.feature_files import write_features
from protoadapt.data.public_sets import obtain
from protoadapt.data.sides import read_own
from protoadapt.params import Params
from protoadapt.run.embed import embed, embed_own
from protoadapt.stages import VIEWS_FILE, backbones_folder, features_file, run_stage
from protoadapt.storage import read_json, write_json


def main(params: Params, name: str) -> None:
    copies = params.by_backbone(name)
    write_json(backbones_folder(name) / "names.json", [each.backbone[0] for each in copies])
    for number, each in enumerate(copies):
        write_features(features_file(name, number), table_of(each, name, **read_json(VIEWS_FILE)))


def table_of(params: Params, name: str, with_views: bool, rotations: bool = False) -> Samples:
    """All its domains, with features."""
    options = params.options(name)
    view_pairs = options.view_pairs * with_views
    if name in params.benchmarks:
        (table,) = embed([params.read_benchmark(name)], options, view_pairs, rotations=rotations)
        note_shared_images(table)
        return table.take(table.readable_rows())
    if name not in params.own:
        table = obtain(params.dataset(name))
        return table if table.has_features else embed([[table]], options, view_pairs, rotations=rotations)[0]
    given = read_own(*params.own[name].inputs(), options.of_source(), options.of_target())
    sides = [side.take(side.readable_rows()) for side in embed_own(given, options, view_pairs, rotations)]
    roles = ["source", "target"] if given.sources else ["target"]
    return replace(Samples.joined(sides), domains=np.repeat(roles, list(map(len, sides))))


if __name__ == "__main__":
    run_stage(main)
