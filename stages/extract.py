"""Write all of a data set's features to one file."""

from protoadapt.datasets.feature_files import write_features
from protoadapt.datasets.obtain import obtain
from protoadapt.features.dataset import dataset_features
from protoadapt.features.own import Embedder, own_features
from protoadapt.params import Params
from stages import features_file, own_sides, run_stage


def extract(params: Params, name: str) -> None:
    dataset = params.dataset(name)
    recipe, workers, views = params.recipe(), params.workers(), params.view_pairs()
    if name in params.own:
        table = own_features(own_sides(params, name), Embedder(recipe, workers), views, dataset.flip)
    else:
        table = dataset_features(obtain(dataset), recipe, workers, views, dataset.flip)
    write_features(features_file(name), table)


if __name__ == "__main__":
    run_stage(extract)
