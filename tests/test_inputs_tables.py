"""Which column is which, in tables as people, spreadsheets and labelling tools write them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from protoadapt.data import ReadOptions, folders
from protoadapt.data.inputs import read_inputs
from protoadapt.data.sides import read_sides
from protoadapt.errors import InputError
from tests.support import read_input, touch

CLASSES = ["back pack", "bike", "mug"]
NUMBERS = [number for number in range(3) for _ in range(6)]
LABELS, CODES = [CLASSES[number] for number in NUMBERS], list(map(str, NUMBERS))
FILES = [f"train/d{row:03}.jpg" for row in range(len(LABELS))]


@pytest.fixture(autouse=True)
def images(tmp_path, monkeypatch):
    monkeypatch.chdir(touch(tmp_path / "project", *FILES))


def write(name, top, form):
    """`form` is filled in for each image."""
    lines = [top] * bool(top)
    for row, (file, number) in enumerate(zip(FILES, NUMBERS, strict=True)):
        cells = {"path": file, "name": Path(file).name, "id": Path(file).stem, "label": CLASSES[number]}
        cells |= {"row": row, "n": number, "site": f"s{row % 2}", "split": ["train", "test"][row % 3 == 0]}
        hot = [str(int(number == each)) for each in range(3)]
        lines.append(
            form.format(**cells, hot=hot, score=row / 19 + 0.01, word=cells["label"].replace(" ", "_"))
        )
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("\n".join(lines) + "\n")
    return Path(name)


def read_source(given, **options):
    found = read_input(given, is_source=True, **options)
    return [Path(file).resolve().relative_to(Path.cwd()).as_posix() for file in found.images], found.labels


@pytest.mark.parametrize(
    ("name", "top", "form"),
    [
        ("a.csv", ",0,1", "{row},{path},{label}"),
        ("a.csv", "", "{row},{path},{label}"),
        ("a.csv", "Unnamed: 0,photo,animal", "{row},{path},{label}"),
        ("a.csv", "photo,species,split", "{path},{label},{split}"),
        ("a.csv", "photo,species,stage", "{path},{label},{split}"),
        ("a.csv", "id,width,height,breed,photo", "{row},6{n}0,480,{label},{path}"),
        ("a.csv", "photo,species_id,species,quality", "{path},{n},{label},{score}"),
        ("a.csv", "photo,taken,species,caption", '{path},2024-05-{row},{label},"no. {row},\nby Ann"'),
        ("a.csv", "Report,,\nExported,2024,\n,,\nPhoto,Kind,Split", "{path},{label},{split}"),
        ("a.csv", "Labels", "{row},{path},{label}"),
        ("a.csv", "# path,label", "{path},{label}"),
        ("a.csv", "path label", "{path} {label}"),
        ("a.csv", "folder,filename,label", "train,{name},{label}"),
        ("train.csv", "id,label", "{id},{label}"),
        ("train.csv", "photo,animal", "{id},{label}"),
        ("train.csv", "", "{id},{label}"),
        ("train.csv", "Survey of 2024\nid;ImageId;Category", "{row};{id};{label}"),
        ("labels.csv", "id,breed", "{id},{label}"),
        ("a.csv", "filename, back pack, bike, mug", "{path}, {hot[0]}, {hot[1]}, {hot[2]}"),
        ("a.csv", "image,back pack,bike,mug,UNK,split", "{id},{hot[0]}.0,{hot[1]}.0,{hot[2]}.0,0.0,{split}"),
        ("a.csv", ",path,label_back pack,label_bike,label_mug", "{row},{path},{hot[0]},{hot[1]},{hot[2]}"),
        ("a.csv", "annotator,choice,id,image,lead_time", "{n},{label},{row},/data/upload/7/{name},2.5"),
        ("a.csv", "choice,image,lead_time", "{label},/data/local-files/?d={path},{score}"),
        ("a.csv", "choice,image", "{label},/data/upload/7/0a1b2c3d-{name}"),
        ("a.csv", "path,tags", "{path},['{label}']"),
        ("a.csv", "path,choice", '{path},"{{""choices"": [""{label}""]}}"'),
        ("a.csv", "path,back pack,bike,mug,annotator", "{path},{hot[0]},{hot[1]},{hot[2]},1"),
        ("a.csv", "photo,kind,is_valid,fold", "{path},{label},{hot[0]},{site}"),
        ("a.tsv", "file\tclass", "{row}\t{path}\t{label}"),
        ("meta/a.txt", "", "{path} {n} {label}"),
        ("a.jsonl", "", '{{"image": {{"bytes": null, "path": "{path}"}}, "label": "{label}"}}'),
        ("a.txt", "", "{path}\t{label}\t{row}\t{row}\t4{row}\t50"),
        ("a.txt", "", "{path} {label} {row} {row} 4{row} 50"),
        ("a.txt", "", "{path} {label} {score}"),
        ("a.txt", "", "{path} {label} {split}"),
        ("a.txt", "", "{path} {label} {n}"),
        ("a.txt", "", "{path},{label},{score}"),
        ("a.txt", "", "{path},{label},"),
        ("a.txt", "", "{path}, {label}"),
        ("a.txt", "", "'{path}' {label}"),
        ("a.txt", "", "{row} {path} {label}"),
        ("a.txt", "", "{label}\t{path}"),
        ("a.txt", "My list\nlabel,path", "{label},{path}"),
        ("train.txt", "", "{id} {label}"),
        ("a.jsonl", "", '{{"file_name": "{path}", "label": "{label}", "box": [1, {row}]}}'),
        ("a.jsonl", "", '{{"img": "{path}", "tags": ["{label}"]}}\n'),
        ("a.json", "", '{{"image": "{path}", "species": "{label}"}}'),
    ],
)
def test_the_one_sensible_reading(name, top, form):
    assert read_source(write(name, top, form)) == (FILES, LABELS)


@pytest.mark.parametrize(
    ("name", "top", "form"),
    [
        ("a.txt", "", "{n} {path}"),
        ("a.txt", "", "{n} old/place/train/{name}"),
        ("a.csv", "img_filename,y,place", "{path},{n},{site}"),
        ("a.csv", "path;label", "{path};{n},0"),
        ("a.txt", "label path", "{n} {path}"),
        ("a.txt", "", "{n} /home/ann/{path}"),
        ("a.lst", "", "{row}\t{n}.000000\t{path}"),
        ("a.txt", "", "{path} {n} {row} 1{row} 64 64"),
        ("a.txt", "", "{path} {hot[0]} {hot[1]} {hot[2]}"),
        ("a.txt", "image label site", "{path} {n} {site}"),
        ("a.csv", "path,label", "{path},{n}.000000000000000000e+00"),
        ("train.csv", "id,diagnosis", "{id},{n}"),
        ("train.txt", "", "{id} {n}"),
        ("a.jsonl", "", '{{"path": "{path}", "label": {n}}}'),
    ],
)
def test_numbered_labels_are_read_alike(name, top, form):
    assert read_source(write(name, top, form)) == (FILES, CODES)


@pytest.mark.parametrize(
    "form", ["{path} Boeing 7{n}7", "{path} grade {n}", "{path} size {n}.5", "{path} no{n} train"]
)
def test_a_number_may_belong_to_a_name(form):
    assert read_source(write("a.txt", "", form))[1][-1] == form.format(path="", n=2).strip()


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    suffix=st.sampled_from([".csv", ".CSV", ".tsv", ".txt"]),
    separator=st.sampled_from([",", ";", "\t", "|", ", "]),
    end=st.sampled_from(["\n", "\r\n", "\r", "\r\r\n"]),
    titles=st.lists(
        st.sampled_from(["", "My photos", "# exported in May", "Labels", "Survey 2024"]), max_size=2
    ),
    case=st.sampled_from([None, str.lower, str.upper, str.title]),
    extras=st.sets(st.sampled_from(["score", "split"])),
    flags=st.tuples(*[st.booleans()] * 5),
    order=st.randoms(),
)
def test_no_usual_variant_is_misread(suffix, separator, end, titles, case, extras, flags, order):
    has_index, is_quoted, has_bom, is_padded, has_suffix = flags
    columns = {"file name": FILES if has_suffix else [file[:-4] for file in FILES], "class": LABELS}
    spare = {"score": [f"0.{row}1" for row in range(18)], "split": ["train", "test"] * 9}
    columns |= {name: spare[name] for name in sorted(extras)}
    names = order.sample(list(columns), len(columns))
    rows = [[str(row)] * has_index + [columns[name][row] for name in names] for row in range(18)]
    rows = [[""] * has_index + list(map(case, names)), *rows] if case else rows
    rows = [[title] + [""] * (len(rows[0]) - 1) * is_padded for title in titles] + rows
    lines = (separator.join(f'"{cell}"' if is_quoted else cell for cell in row) for row in rows)
    (file := Path("a" + suffix)).write_bytes(
        ("\ufeff" * has_bom + end.join(lines) + end * is_padded).encode()
    )
    assert read_source(file) == (FILES, LABELS)


@pytest.mark.parametrize(
    ("name", "top", "form", "listed", "choice"),
    [
        ("a.csv", "image,species,site", "{path},{label},{site}", "image, species, site", "Species"),
        ("a.csv", "", "{path},{site},{label}", r"2 \(s0\), 3 \(back pack\)", "3"),
        (
            "a.csv",
            "image,back pack,bike,mug,site",
            "{path},{hot[0]},{hot[1]},{hot[2]},{site}",
            "site",
            "2,3,4",
        ),
    ],
)
def test_a_doubt_about_the_labels_is_a_question(name, top, form, listed, choice, caplog):
    with pytest.raises(InputError, match=rf"{name} has several .*{listed}.* --label-column .*label_column"):
        read_source(write(name, top, form))
    assert read_source(name, label_column=choice) == (FILES, LABELS)
    assert read_input(name).labels == [""] * 18
    assert "--label-column" in caplog.text


@pytest.mark.parametrize(
    ("top", "form"),
    [
        (",path", "{row},{path}"),
        ("path,split", "{path},{split}"),
        ("path,text", "{path},a photo of a bike no. {row}"),
    ],
)
def test_a_lone_column_is_not_always_the_labels(top, form):
    assert read_input(write("a.csv", top, form)).labels == [""] * 18
    with pytest.raises(InputError, match=r"a\.csv has no labels.*path.*--label-column"):
        read_source("a.csv")


def test_a_one_hot_class_may_be_called_like_a_heading():
    found = read_source(write("a.csv", "file,date,label,set", "{path},{hot[0]},{hot[1]},{hot[2]}"))
    assert found[1] == [["date", "label", "set"][number] for number in NUMBERS]


def test_a_class_for_each_image_is_taken_aloud(caplog):
    (source,), *_ = read_sides(write("a.csv", "photo,product", "{path},sku{row}"), "train")
    assert source.labels[-1] == "sku17" and "a class for each image" in caplog.text


def test_a_source_of_paths_alone_has_its_classes_in_them():
    Path("a.txt").write_text("\n".join(paths := ["bike/1", "mug/1"]))
    touch(Path("images"), *(f"{path}.jpg" for path in paths))
    assert read_source("a.txt")[1] == ["bike", "mug"]


def test_a_mistyped_column_is_not_passed_over():
    with pytest.raises(InputError, match=r"no column 'specis'\. Its columns are path, label, species"):
        read_source(write("a.csv", "path,label,species", "{path},{site},{label}"), label_column="specis")


ODD_CELLS = [
    "",
    "0",
    "1",
    "0.5",
    "1e999",
    "²",
    "label",
    "id",
    '"',
    "# x",
    "[]",
    "\0",
    "..",
    "~x/a.jpg",
    "d001",
]


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.lists(st.sampled_from([*ODD_CELLS, *FILES[:9]]), max_size=4), max_size=4),
    st.sampled_from(["a.csv", "a.txt"]),
    st.sampled_from(", \t"),
)
def test_any_text_is_read_or_refused_by_name(rows, name, separator):
    Path(name).write_text("\n".join(map(separator.join, rows)), encoding="utf-8")
    try:
        assert len(read_inputs(name)[0]) <= len(rows)
    except InputError as error:
        assert name in str(error)


def test_a_doubt_about_the_images_is_a_question():
    with pytest.raises(InputError, match=r"several columns of images.*mask, photo with --path-column"):
        read_source(write("a.csv", "mask,photo,label", "{id}.png,{path},{label}"))
    assert read_source("a.csv", path_column="photo") == (FILES, LABELS)


@pytest.mark.parametrize(
    ("name", "top", "form", "message"),
    [
        ("a.csv", "path,a,b,c", "{path},{hot[0]},{hot[1]},{hot[0]}", "several columns"),
        ("a.jsonl", "", '{{"path": "{path}", "label": ["a", "b"]}}', "line 1 has several labels"),
        ("a.jsonl", "", '{{"path": "{path}", "label": {label}}}', "line 1 is not JSON"),
        ("a.csv", "path,label", '{path},"{{""choices"": [""a"", ""b""]}}"', "line 2 has several labels"),
        ("a.csv", "id,label", "x{id},{label}", "xd000, are not in .*--root"),
        ("a.csv", "photo,kind", "x{id},{label}", "names no image.*photo, kind.*--root"),
        ("a.csv", "id,label,width,height", "x{id},{label},{row},{row}", "are not in"),
        ("a.csv", "path,label", "{path}," + "x" * 501, "line 2 has a label .* over 500 letters"),
        ("a.csv", "ref,label", "10{row},{n}", "names no image"),
        ("a.xlsx", "", "{path}", "CSV UTF-8"),
        ("a.parquet", "", "{path}", "as Parquet"),
    ],
)
def test_what_has_no_reading_is_refused(name, top, form, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_source(write(name, top, form))


@pytest.mark.parametrize("line", [3, 400])
@pytest.mark.parametrize("cells", [",x", ",x,y,z"])
def test_a_line_with_too_many_cells_is_named(line, cells):
    lines = ["A title", "path,label", *[f"{FILES[0]},bike"] * 500]
    lines[line - 1] += cells
    Path("a.csv").write_text("\n".join(lines))
    with pytest.raises(InputError, match=f"line {line} has too many cells"):
        read_source("a.csv")


def test_the_limit_of_lines_does_not_count_the_headings(monkeypatch):
    monkeypatch.setattr(folders, "MAX_FILES", 18)
    assert read_source(write("a.csv", "path,label", "{path},{label}")) == (FILES, LABELS)
    monkeypatch.setattr(folders, "MAX_FILES", 17)
    with pytest.raises(InputError, match="limit of 17 lines"):
        read_source("a.csv")


def label_studio_task(file, label):
    result = [{"from_name": "kind", "type": "choices", "value": {"choices": [label]}}]
    annotations = [{"result": [], "was_cancelled": True}, {"result": result}]
    return {"id": 1, "data": {"image": f"/data/local-files/?d=my%20set/{file}"}, "annotations": annotations}


@pytest.mark.parametrize(
    "content",
    [
        [{"path": file, "label": label} for file, label in zip(FILES, LABELS, strict=True)],
        dict(zip(FILES, LABELS, strict=True)),
        {"path": FILES, "label": LABELS},
        list(map(list, zip(FILES, LABELS, strict=True))),
        list(map(label_studio_task, FILES, LABELS, strict=True)),
    ],
    ids=["records", "mapping", "columns", "pairs", "label studio"],
)
def test_json(content):
    Path("a.json").write_text(json.dumps(content, indent=1))
    assert read_source("a.json") == (FILES, LABELS)


@pytest.mark.parametrize(
    "save", [lambda table: table, lambda table: table.to_parquet("a.parquet") or "a.parquet"]
)
def test_a_data_frame_goes_by_the_same_rule(save):
    table = pd.DataFrame(
        {"id": [Path(file).stem for file in FILES], "kind": pd.Categorical(LABELS), "w": 0.5}
    )
    assert read_source(save(table), root=Path("train")) == (FILES, LABELS)


def test_a_data_frame_may_mix_paths_and_images():
    images = [FILES[0], Image.new("RGB", (2, 2))]
    assert read_input(pd.DataFrame({"image": images})).images == images


@pytest.mark.parametrize("folder", ["train", "."])
@pytest.mark.parametrize(
    ("name", "top", "form"),
    [
        ("metadata.csv", "file_name,label", "{name},{label}"),
        ("metadata.jsonl", "", '{{"file_name": "{name}", "label": "{label}"}}'),
        ("_classes.csv", "filename,back pack,bike,mug", "{name},{hot[0]},{hot[1]},{hot[2]}"),
    ],
)
def test_a_table_in_a_folder_labels_it(folder, name, top, form):
    write(f"train/{name}", top, form)
    touch(Path("train"), "unlisted.jpg")
    assert read_source(folder) == ([*FILES, "train/unlisted.jpg"], [*LABELS, ""])


@pytest.mark.parametrize(
    ("table", "labels"),
    [
        ("file_name,text\na/1.jpg,a dog\na/2.jpg,my cat\nb/1.jpg,a dog", ["a", "a", "b"]),
        ("file_name,label\na/1.jpg,0\na/2.jpg,0\nb/1.jpg,1", ["a", "a", "b"]),
        ("author,year\nAnn,2024", ["a", "a", "b"]),
        ("file_name,label\na/1.jpg,dog\na/2.jpg,cat\nb/1.jpg,dog", ["dog", "cat", "dog"]),
    ],
)
def test_class_folders_give_way_only_to_a_column_of_labels_that_differ(table, labels):
    (touch(Path("s"), "a/1.jpg", "a/2.jpg", "b/1.jpg") / "metadata.csv").write_text(table)
    assert read_source("s")[1] == labels


def test_a_flat_folder_points_to_the_table_in_it():
    write("train/survey.csv", "file,label", "{name},{label}")
    with pytest.raises(InputError, match=r"If train.survey\.csv has them, give that as the source"):
        read_source("train")


def test_a_table_with_subsets_is_read_whole_or_in_part(caplog):
    write("a.csv", "path,label,Split", "{path},{label},{split}")
    assert read_source("a.csv")[0] == FILES
    assert "(test: 6, train: 12), which are taken as one; --source-part" in caplog.text
    assert read_source("a.csv", part="TEST") == (FILES[::3], LABELS[::3])
    with pytest.raises(InputError, match="no part 'val': its parts are test: 6, train: 12"):
        read_source("a.csv", part="train,val")


def test_one_table_on_both_sides_is_cut_by_its_subsets():
    (source,), (target,), _ = read_sides(write("a.csv", "", "{path},{label},{split}"), "./a.csv")
    assert (len(source), target.paths.tolist()) == (12, FILES[::3])
    write("a.csv", "path,label,domain", "{path},{label},{site}")
    with pytest.raises(InputError, match=r"both source and target.*s0: 9, s1: 9.*--source-part"):
        read_sides("a.csv", "a.csv")
    (source,), (target,), _ = read_sides(
        "a.csv", "a.csv", ReadOptions(part="s1", is_source=True), ReadOptions(part="s0")
    )
    assert (source.paths.tolist(), target.paths.tolist()) == (FILES[1::2], FILES[::2])


def features(width):
    values = np.random.default_rng(0).normal(size=(18, width)).round(3).astype(np.float32)
    values[:, -1] = 0  # a unit that is never active
    return values


def headed(values, **columns):
    return pd.DataFrame(values).add_prefix("f").assign(**columns)


@pytest.mark.parametrize("width", [3, 40])
@pytest.mark.parametrize(
    ("save", "labels"),
    [
        (lambda x: np.savetxt("a.csv", np.c_[x, NUMBERS], "%.6f", ","), CODES),
        (lambda x: np.savetxt("a.csv", np.c_[NUMBERS, x]), CODES),
        (lambda x: np.savetxt("a.csv", x, delimiter="\t", header="my features"), [""] * 18),
        (lambda x: pd.DataFrame(x).to_csv("a.csv"), [""] * 18),
        (lambda x: pd.DataFrame(x).to_csv("a.csv", index=False), [""] * 18),
        (lambda x: headed(x, patient=range(100, 118), label=LABELS).to_csv("a.csv", index=False), LABELS),
        (lambda x: pd.DataFrame(np.c_[x, NUMBERS]).to_csv("a.csv", index=False), CODES),
        (lambda x: pd.DataFrame(x).assign(y=NUMBERS).to_csv("a.csv"), CODES),
        (lambda x: headed(x, species=LABELS).to_csv("a.csv", index=False, header=False), LABELS),
        (lambda x: headed(x, label=LABELS, code=NUMBERS).to_csv("a.csv", sep=";", decimal=","), LABELS),
    ],
)
def test_features_in_a_table(save, labels, width):
    save(features(width))
    (found,) = read_inputs("a.csv")
    assert found.labels.tolist() == labels
    np.testing.assert_allclose(found.features, features(width), atol=1e-6)


@pytest.mark.parametrize(("folder", "width"), [("", 0), ("gone/x", 40)])
def test_features_beside_paths_serve_if_the_images_are_not_there(folder, width):
    paths = [folder + Path(file).name if folder else file for file in FILES]
    headed(features(40), path=paths, label=LABELS).to_csv("a.csv", index=False)
    (found,) = read_inputs("a.csv")
    assert (found.paths.tolist(), found.labels.tolist(), found.features.shape[1]) == (paths, LABELS, width)


def test_among_pixels_the_labels_are_the_one_end_that_numbers_classes():
    pixels = np.random.default_rng(0).integers(100, 120, (18, 20))
    np.savetxt("a.csv", np.c_[pixels, NUMBERS], "%.6f", ",")
    (found,) = read_inputs("a.csv")
    assert (found.labels.tolist(), found.features.tolist()) == (CODES, pixels.tolist())


def test_a_sparse_feature_is_not_the_labels():
    values = np.c_[np.random.default_rng(0).random((400, 3)), np.eye(400)[1] / 2]
    np.savetxt("a.csv", values, delimiter=",")
    np.testing.assert_allclose(read_inputs("a.csv")[0].features, values, atol=1e-6)


def test_a_label_of_0_and_1_is_not_one_hot_with_other_flags():
    write("a.csv", "path,label,blurred,copied", "{path},{hot[0]},{hot[1]},0")
    assert read_source("a.csv")[1] == ["1"] * 6 + ["0"] * 12


def test_among_counts_the_labels_must_be_pointed_out():
    counts = np.random.default_rng(0).integers(0, 4, (18, 20))
    np.savetxt("a.csv", np.c_[NUMBERS, counts], "%d", ",")
    with pytest.raises(InputError, match="--label-column"):
        read_inputs("a.csv", ReadOptions(is_source=True))
    (found,) = read_inputs("a.csv", ReadOptions(label_column="1"))
    assert (found.labels.tolist(), found.features.tolist()) == (CODES, counts.tolist())


@pytest.mark.parametrize("width", [3, 40])
@pytest.mark.parametrize("cell", ["", "oops"])
def test_a_feature_that_is_no_number_is_named(width, cell):
    table = headed(features(width), label=LABELS).astype(object)
    table.loc[4, "f1"] = cell
    table.to_csv("a.csv", index=False)
    with pytest.raises(InputError, match=r"a\.csv, line 6 has no number in column f1"):
        read_inputs("a.csv")
