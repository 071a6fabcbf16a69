"""Write all of a data set's features to one file."""

from protoadapt.datasets.feature_files import write_features
from protoadapt.datasets.obtain import obtain
from protoadapt.datasets.own import read_sides
from protoadapt.features.dataset import dataset_features
from protoadapt.features.own import Embedder, own_features
from protoadapt.notes import collected_notes
from protoadapt.params import Params
from stages import features_file, run_stage


def extract(params: Params, name: str) -> None:
    dataset = params.dataset(name)
    recipe, device, views = params.recipe(), params.compute.device, params.view_pairs()
    if name in params.own:
        with collected_notes(show=False):  # the watch stage has shown them
            sides = read_sides(params.own[name].data())
        table = own_features(sides, Embedder(recipe, device), views, dataset.flip)
    else:
        table = dataset_features(obtain(dataset), recipe, device, views, dataset.flip)
    write_features(features_file(name), table)


if __name__ == "__main__":
    run_stage(extract)
