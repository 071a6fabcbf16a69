"""The features of a user's images and class names, and never a mix from different backbones."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from protoadapt.config import Options
from protoadapt.data import VIEW_COLUMNS, Samples
from protoadapt.data.class_names import Names
from protoadapt.data.descriptions import Descriptions
from protoadapt.data.duplicates import without_duplicates_scored
from protoadapt.data.feature_files import upright_matlab
from protoadapt.data.sides import OwnInputs
from protoadapt.errors import InputError
from protoadapt.features import RECIPE_KEYS, common_origin, is_hugging_face
from protoadapt.features.extractor import Extractor, require_readable
from protoadapt.features.words import Words, word_vectors
from protoadapt.messages import note


def embed(
    sides: Sequence[Sequence[Samples]],
    options: Options,
    view_pairs: int = 0,
    model: Mapping[str, Any] = {},
    tolerant: bool = False,
    rotations: bool = False,
) -> list[Samples]:
    """One table for each side's inputs. Only the last side gets view pairs, but all get `rotations`.

    `model` is an origin to be held to.
    If `tolerant`, an unreadable image only gets its problem, even if that leaves no other.
    """
    widths = [model.get("dimensions"), *(part.features.shape[1] for side in sides for part in side)]
    sides = [[upright_matlab(part, next(filter(None, widths), 0)) for part in side] for side in sides]
    parts = [part for side in sides for part in side]
    tables = [part for part in parts if part.has_features]
    claims = [("the model", model), ("the command", options.chosen()), *map(_claim, tables)]
    recipe = options.recipe(origin := common_origin(claims))
    if images := [part for part in parts if not part.has_features]:
        if "backbone" not in origin and (model or tables):
            remedy = "it can label only such features" if model else "name that backbone with --backbone"
            nameless = "the model" if model else tables[0].name
            raise InputError(f"{nameless} does not say which backbone made it: {remedy}")
        extractor, first = Extractor(recipe, options.pool()), images[0]
        # Whatever does not fit is refused before any long work.
        common_origin([*claims, (first.name, {key: getattr(extractor.recipe, key) for key in RECIPE_KEYS})])
        common_origin([*claims, (first.name, extractor.origin)])
        if not all(table.origin for table in tables):  # only their width can be checked
            common_origin([*claims, _claim(extractor.extract(first.take(np.arange(1))))])
        if model and len(images) == len(first) == 1:
            found = {id(first): extractor.extract_lone(first)}
        else:
            found = {}
            # Again if a later input showed that this machine's origin is not the remembered one.
            while stale := [each for each in images if found.get(id(each), each).origin != extractor.origin]:
                for part in stale:
                    pairs = view_pairs * any(part is each for each in sides[-1])
                    found[id(part)] = extractor.extract(part, pairs, options.flip, rotations)
        origin = common_origin([*claims, *map(_claim, found.values())])
        sides = [[found.get(id(part), part) for part in side] for side in sides]
    if origin and (unstated := [table.name for table in tables if not table.origin]):
        note(f"{', '.join(unstated)} names no backbone; it is taken to be {origin.get('backbone')}")
    pooled = [
        _pooled(side, origin, views=bool(view_pairs) and side is sides[-1], rotated_views=rotations)
        for side in sides
    ]
    if not tolerant:
        require_readable(*pooled, skip=options.skip_unreadable)
    return pooled


def embed_own(given: OwnInputs, options: Options, view_pairs: int, rotations: bool = False) -> list[Samples]:
    """The source and the target. With names alone, just the target, once the backbone is seen to do."""
    if given.sources:
        source, target = embed([given.sources, given.targets], options, view_pairs, rotations=rotations)
        return [source, without_duplicates_scored(target, source)]
    tables = [part for part in given.targets if part.has_features]
    origin = common_origin([("the command", options.chosen()), *map(_claim, tables)])
    if tables and "backbone" not in origin:
        raise InputError(f"{tables[0].name} does not say which backbone made it: name that with --backbone")
    if not Extractor(recipe := options.recipe(origin), options.pool()).text_embedder:
        raise InputError(
            f"the backbone {recipe.backbone} has no text tower, so it cannot label by names alone; "
            "give a source, or use the features of siglip-base or another CLIP-like model"
        )
    return list(map(without_duplicates_scored, embed([given.targets], options)))


def embed_names(
    classes: Names,
    descriptions: Descriptions,
    images: Samples,
    options: Options,
    alone: bool,
    with_nouns: bool,
) -> Words | None:
    """In the space of the features of `images`. Unless they stand `alone`, names can be done without."""
    origin, width = images.origin, images.features.shape[1]
    try:
        words = None
        if is_hugging_face(origin.get("backbone", "")):  # published features ignore the options' backbone
            extractor = Extractor(options.recipe(origin), options.pool())
            words = word_vectors(classes, extractor, descriptions, origin, with_nouns)
        if words is None and (alone or descriptions):
            raise InputError(f"{origin.get('backbone', 'the backbone of these features')} has no text tower")
        if words and (found := words.noun_vectors.shape[1]) != width:
            raise InputError(f"the features have {width} dimensions, but {origin['backbone']} gives {found}")
    except InputError as error:
        if alone:
            raise
        note(f"the class names and descriptions went unused: {error}")
        return None
    return words


def _claim(part: Samples) -> tuple[str, dict[str, Any]]:
    return part.name, part.origin | ({"dimensions": part.features.shape[1]} if part.has_features else {})


def _pooled(parts: Sequence[Samples], origin: dict[str, Any], **wanted: bool) -> Samples:
    """With several inputs, a path starts with its folder. Views are kept only if all of them have as many."""
    width = max(part.features.shape[1] for part in parts)
    counts = {
        name: {getattr(part, name).shape[1] for part in parts if part.has_features} for name in VIEW_COLUMNS
    }
    dropped = [name for name in VIEW_COLUMNS if not wanted[name] or len(counts[name]) != 1]
    filled = []
    for part in parts:
        if len(parts) > 1:
            part = replace(part, paths=part.file_names())
        features = part.features if part.has_features else np.full((len(part), width), np.nan, np.float32)
        emptied: dict = {name: getattr(part, name)[:, :0] for name in dropped}
        filled.append(replace(part, features=features, **emptied))
    return replace(Samples.joined(filled), origin=origin)
