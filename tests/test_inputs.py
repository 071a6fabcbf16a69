"""Folders and class names as people have them."""

import unicodedata
from pathlib import Path
from types import SimpleNamespace

import pytest

from protoadapt.data import ReadOptions, folders
from protoadapt.data import sides as sides_module
from protoadapt.data.class_names import loose_name
from protoadapt.data.sides import read_sides
from protoadapt.errors import InputError
from tests.support import as_lists, read_input, touch

CLEAN = ["cat/1.jpg", "cat/2.JPG", "cat/10.jpeg", "dog/a b.png"]
CLUTTER = [
    *(".DS_Store", "cat/Thumbs.db", "cat/._1.jpg", "__MACOSX/cat/1.jpg", "README", "cat/README.md"),
    *(".ipynb_checkpoints/x.png", "dog/.ipynb_checkpoints/a b.png", "dog/@eaDir/x.jpg", "desktop.ini"),
]


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def folder(name, *classes):
    return touch(Path(name), *(f"{each}/x.jpg" for each in classes))


def sides(*paths, **options):
    sources, (target,), _ = read_sides(paths[:-1], paths[-1], of_target=ReadOptions(**options))
    return SimpleNamespace(sources=list(map(as_lists, sources)), target=as_lists(target))


def numbered_list(name, numbers):
    folder(name, *numbers)
    Path(f"{name}.txt").write_text("".join(f"{name}/{each}/x.jpg {numbers[each]}\n" for each in numbers))
    return Path(f"{name}.txt")


def test_clutter_changes_nothing_and_is_not_mentioned(caplog):
    found = read_input(touch(Path("a"), *CLEAN, *CLUTTER))
    assert (found.paths, found.labels, caplog.text) == (CLEAN, ["cat", "cat", "cat", "dog"], "")


def test_a_file_of_another_type_is_mentioned(caplog):
    assert read_input(touch(Path("a"), *CLEAN, "cat/3.CR2")).paths == CLEAN
    assert "cat/3.CR2" in caplog.text


@pytest.mark.parametrize(
    ("paths", "labels"),
    [
        (["images/cat/1.jpg", "images/dog/1.jpg"], ["cat", "dog"]),
        (["set/images/cat/1.jpg", "set/images/dog/1.jpg"], ["cat", "dog"]),
        (["cat/images/1.jpg", "dog/images/1.jpg"], ["cat", "dog"]),
        (["images/cat/1.jpg", "images/dog/1.jpg", "logo.png"], ["cat", "dog", ""]),
        (["1.jpg", "2.jpg"], ["", ""]),
        (["images/1.jpg"], [""]),
        (["cat/1.jpg"], ["cat"]),
        (["1/a.jpg", "2/a.jpg", "10/a.jpg"], ["1", "2", "10"]),
    ],
)
def test_class_folders_are_found_at_their_level(paths, labels):
    found = read_input(touch(Path("a"), *paths))
    assert (found.paths, found.labels) == (paths, labels)


@pytest.mark.parametrize(
    ("classes", "others"),
    [
        (["images/cat", "images/dog"], ["docs"]),
        (["images/cat", "images/dog"], ["paper", "masks/cat", "masks/dog"]),
        (["photos/cat", "photos/dog"], ["screenshots"]),
        (["office/cat", "office/dog"], ["Docs/figures"]),
        (["train/cat", "train/dog"], ["docs"]),
        (["cat", "dog"], ["docs", "thumbnails"]),
        (["cat", "dog"], ["test"]),
        (["cat", "dog"], ["images"]),
        (["cat", "dog"], ["copy/cat", "copy/dog"]),
        (["figures", "tables"], []),
        (["bus", "train"], []),
        (["valid", "invalid"], []),
        (["bullet_train", "test_tube"], []),
        (["drawings", "photos"], []),
    ],
)
def test_some_folders_are_no_classes(classes, others, caplog):
    (source,) = sides(folder("s", *classes, *others), folder("t", "x")).sources
    assert sorted(source.labels) == sorted(Path(each).name for each in classes)
    assert all(each.split("/")[0] in caplog.text for each in others)


@pytest.mark.parametrize(
    "names",
    [
        ["train", "test"],
        ["Training", "Testing", "docs"],
        ["train_images", "test_images"],
        ["trainA", "trainB"],
        ["train2017", "val2017"],
        ["seg_train", "seg_test", "seg_pred"],
        ["data/train/images", "data/valid/images"],
        ["train/cat", "train/dog", "test1"],
    ],
)
def test_subsets_are_never_classes(names):
    with pytest.raises(InputError, match=r"s holds subsets .* such as s/.*[tT]rain"):
        sides(folder("s", *names), folder("t", "x"))


def test_a_numbered_class_may_hold_numbered_folders():
    assert set(sides(folder("s", "0/1", "0/2", "1/1", "2/1"), folder("t", "x")).sources[0].labels) == set(
        "012"
    )


def test_masks_and_a_small_folder_of_results_are_left_out():
    source = folder("s", "cat/images", "cat/masks", "dog/images", "dog/masks", "results")
    assert sides(source, folder("t", "x")).sources[0].paths == ["cat/images/x.jpg", "dog/images/x.jpg"]


def test_a_target_is_scored_through_its_subsets_and_past_a_stray_folder():
    target = folder("t", "docs", "test/cat", "test/dog", "train/cat")
    assert sides(folder("s", "cat", "dog"), target).target.labels == ["", "cat", "dog", "cat"]


@pytest.mark.parametrize("name", ["unlabeled", "Unlabelled", "_unsorted", "no label", "-1", "NA"])
@pytest.mark.parametrize("start", ["", "labeled/"])
def test_a_folder_of_unlabelled_images_is_no_class(name, start, caplog):
    found = sides(*(folder(side, f"{start}cat", f"{start}dog", name, f"{name}/more") for side in "st"))
    assert (found.sources[0].labels, sorted(found.target.labels)) == (["cat", "dog"], ["", "", "cat", "dog"])
    assert all(
        f"{side}: 2 images marked {name!r}, and so taken as unlabelled" in caplog.text for side in "st"
    )


def labelled_list(name, labels):
    paths = [f"{name}/{row}.jpg" for row in range(len(labels))]
    touch(Path(), *paths)
    Path(f"{name}.csv").write_text(
        "".join(f"{path},{label}\n" for path, label in zip(paths, labels, strict=True))
    )
    return Path(f"{name}.csv")


@pytest.mark.parametrize(
    "mark", ["-1", "-1.0", "NA", "n/a", "#N/A", "NaN", "None", "NULL", "<NA>", "?", "--", "\\N"]
)
def test_a_mark_of_no_label_is_no_class(mark, caplog):
    found = sides(*(labelled_list(side, [mark, "0", "1"]) for side in "st"))
    assert (found.sources[0].labels, found.target.labels) == (["0", "1"], ["", "0", "1"])
    assert caplog.text.count("1 image marked") == 2


@pytest.mark.parametrize(
    "labels",
    [
        ["-1", "1"],
        ["-2", "-1", "3"],
        ["+", "-"],
        ["Na", "K", "Ca"],
        ["none", "rock"],
        ["A", "a"],
        ["Co", "CO"],
    ],
)
def test_classes_that_only_look_like_marks_or_like_each_other(labels):
    found = sides(labelled_list("s", labels), labelled_list("t", labels))
    assert found.sources[0].labels == found.target.labels == labels


def test_one_class_in_several_spellings_takes_the_commonest(caplog):
    found = sides(
        labelled_list("s", ["Bike", "bike", "bike ", "mug"]), labelled_list("t", ["BIKE", "Bike", "Mug"])
    )
    assert (found.sources[0].labels, found.target.labels) == (["bike"] * 3 + ["mug"], ["bike", "bike", "mug"])
    assert "'Bike' and 'bike' count as one class" in caplog.text


def test_classes_that_the_source_lacks_are_named(caplog):
    sides(folder("s", "bike", "mug", "ruler"), folder("t", "bike", "mugs", "apple"))
    assert "2 classes that the source lacks, scored as new: mugs (did you mean mug?), apple\n" in caplog.text


def test_a_near_spelling_is_offered_where_nothing_matches(caplog):
    sides(folder("s", "cat", "dog"), folder("t", "cats", "dogs"))
    assert "cats (did you mean cat?), dogs (did you mean dog?)" in caplog.text


def test_symlinks_are_followed_but_not_in_circles(caplog):
    root = folder("a", "cat")
    (root / "dog").symlink_to(folder("elsewhere", "dog").absolute() / "dog")
    (root / "cat/up").symlink_to("..")
    (root / "cat/above").symlink_to("../..")
    (root / "cat/gone.jpg").symlink_to("nowhere.jpg")
    (root / "fox").symlink_to("fox")
    assert read_input(root).paths == ["cat/gone.jpg", "cat/x.jpg", "dog/x.jpg"]
    assert "fox" in caplog.text


@pytest.mark.parametrize(
    ("one", "other"),
    [("Back Pack", "back_pack"), ("back-pack", "BackPack"), ("07", "7"), ("7.0", "7"), ("Straße", "STRASSE")],
)
def test_names_that_match(one, other):
    assert loose_name(one) == loose_name(other)


@pytest.mark.parametrize(
    ("one", "other"), [("1_1", "11"), ("-1", "1"), ("C++", "C"), ("A-", "A"), ("côte", "cote")]
)
def test_names_that_do_not_match(one, other):
    assert loose_name(one) != loose_name(other)


def test_target_classes_take_the_sources_spelling():
    decomposed = unicodedata.normalize("NFD", "café")
    found = sides(folder("s", "back_pack", "café", "猫"), folder("t", "Back Pack", decomposed, "zebra", "猫"))
    assert found.target.labels == ["back_pack", "café", "zebra", "猫"]


def test_exact_spellings_keep_lookalikes_apart(caplog):
    assert sides(folder("s", "a_b", "ab"), folder("t", "ab")).target.labels == ["ab"]
    assert "look alike" in caplog.text


@pytest.mark.parametrize(("source", "target"), [(["a_b", "ab"], ["A B"]), (["a_b", "c"], ["A B", "a-b"])])
def test_an_ambiguous_match_is_refused(source, target):
    with pytest.raises(InputError, match=r"t: cannot tell which of .*A B.*a_b"):
        sides(folder("s", *source), folder("t", *target))


def test_subfolders_that_are_no_class_leave_the_target_unlabelled(caplog):
    assert sides(folder("s", "cat", "dog"), folder("t", "2023", "2024/may")).target.labels == ["", ""]
    assert "taken as unlabelled" in caplog.text


def test_scoring_can_be_turned_off():
    assert sides(folder("s", "1", "2"), folder("t", "1", "2"), score=False).target.labels == ["", ""]


def test_several_sources_share_classes_by_name():
    found = sides(folder("a", "Cat", "Dog"), folder("b", "ant", "cat"), folder("t", "ANT"))
    assert [each.labels for each in (*found.sources, found.target)] == [
        ["Cat", "Dog"],
        ["ant", "Cat"],
        ["ant"],
    ]


def test_lists_that_number_their_classes_differently_match_by_folder():
    found = sides(
        numbered_list("s", {"cat": 0, "dog": 1}), numbered_list("t", {"ant": 0, "cat": 1, "dog": 2})
    )
    assert (found.sources[0].labels, found.target.labels) == (["0", "1"], ["0 (ant)", "0", "1"])


def test_a_numbered_list_matches_class_folders():
    assert sides(folder("s", "cat", "dog"), numbered_list("t", {"dog": 0, "cat": 1})).target.labels == [
        "dog",
        "cat",
    ]


def test_numbers_are_the_names_if_one_list_has_no_class_folders():
    touch(Path(), "a.jpg", "b.jpg", "c.jpg")
    Path("t.txt").write_text("a.jpg 0\nb.jpg 1\nc.jpg 2\n")
    assert sides(numbered_list("s", {"1": 0, "2": 1, "3": 2}), Path("t.txt")).target.labels == ["0", "1", "2"]


def list_of(name, **numbers):
    """A line for each digit."""
    lines = [
        f"{name}/{each}/{row}.jpg {digit}" for each in numbers for row, digit in enumerate(numbers[each])
    ]
    touch(Path(), *(line.split()[0] for line in lines))
    Path(f"{name}.txt").write_text("\n".join(lines).replace(".jpg _", ".jpg -1"))
    return Path(f"{name}.txt")


@pytest.mark.parametrize(
    ("source", "target", "truth", "said"),
    [
        # A corrected line keeps its number, and the others still go by their folders.
        (
            {"cat": "000", "dog": "111"},
            {"cat": "110", "dog": "000"},
            "001111",
            "0 is dog here, but cat there",
        ),
        (
            {"cat": "001", "dog": "111"},
            {"cat": "111", "dog": "000"},
            "000111",
            "1 is cat here, but dog there",
        ),
        ({"cat": "00_", "dog": "111"}, {"cat": "1_", "dog": "0"}, "0_1", "marked '-1'"),
        ({"cat": "000", "dog": "111"}, {"cat": "001", "dog": "111"}, "001111", "on 1 line: 1 in cat"),
        # New classes under one number.
        ({"cat": "0", "dog": "1"}, {"cat": "0", "ant": "2", "bee": "2"}, "0NN", "source lacks"),
        (
            {"cat": "0", "dog": "1"},
            {"cat": "0", "ant": "1", "bee": "1"},
            "0NN",
            "1 is ant, bee here, but dog there",
        ),
        (
            {"cat": "0", "dog": "1"},
            {"cat": "0", "dog": "2", "bee": "2"},
            "01N",
            "source lacks, scored as new: bee",
        ),
        # Classes of several folders each.
        (
            {"cat": "0", "dog": "0", "bus": "1", "car": "1"},
            {"cat": "1", "fox": "1", "car": "0"},
            "001",
            "differently",
        ),
        (
            {"cat": "0", "dog": "0", "bus": "1", "car": "1"},
            {"fox": "0", "van": "1"},
            "01",
            "shares no class folder",
        ),
        ({"cat": "0", "dog": "1"}, {"n01": "0", "n02": "1"}, "01", "shares no class folder"),
        ({"cat": "0", "mug": "1"}, {"cat": "0", "mugs": "1"}, "0N", "mugs (did you mean mug?)"),
        # Folders that are no classes.
        (
            {"v1": "0", "v2": "0", "v3": "1", "v4": "1"},
            {"v1": "1", "v2": "0", "v3": "0", "v4": "1"},
            "1001",
            "by its numbers",
        ),
        ({"may": "0011", "june": "0101"}, {"may": "1110", "june": "0011"}, "11100011", ""),
    ],
)
def test_numbers_are_matched_one_by_one_through_their_folders(source, target, truth, said, caplog):
    found = sides(list_of("s", **source), list_of("t", **target))
    known = {*found.sources[0].labels}
    assert "".join(each if each in known else "N" if each else "_" for each in found.target.labels) == truth
    assert said in caplog.text if said else not caplog.text


def test_a_line_may_be_corrected_to_a_name():
    (target := list_of("t", cat="111", dog="000")).write_text(target.read_text().removesuffix("0") + "Cat")
    assert sides(list_of("s", cat="0", dog="1"), target).target.labels == list("000110")


def test_a_pooled_number_is_new_to_class_folders():
    found = sides(folder("s", "cat", "dog"), list_of("t", dog="0", cat="1", ant="2", bee="2"))
    assert found.target.labels == ["dog", "cat", "2", "2"]


def test_class_folders_may_have_more_levels_below_them():
    source = list_of("s", **{"cat/images": "0", "dog/images": "1"})
    assert sides(source, list_of("t", **{"cat/a": "1", "cat/b": "1", "dog/a": "0"})).target.labels == [
        "0",
        "0",
        "1",
    ]


def test_a_source_image_with_no_class_is_left_out_aloud(caplog):
    assert sides(touch(Path("s"), *CLEAN, "loose.jpg"), folder("t", "cat")).sources[0].paths == CLEAN
    assert "loose.jpg" in caplog.text


def test_a_folder_of_domains_is_questioned(caplog):
    sides(folder("s", "art/cat", "art/dog", "photo/cat", "photo/dog"), folder("t", "x"))
    assert "give each outer folder that holds them as a source" in caplog.text


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ([".DS_Store"], "s holds no images$"),
        (["a.pdf"], "s holds no images, only a.pdf"),
        (["a.jpg"], "s has no labels"),
        (["cat/a.jpg"], "s has one class, 'cat'"),
        (["cat/a.jpg", "Unknown/a.jpg"], "s has a class called 'Unknown'"),
        (
            ["train/cat/a.jpg", "train/dog/a.jpg", "val/cat/a.jpg"],
            r"s holds subsets \(train, val\).*s.train$",
        ),
    ],
)
def test_a_bad_source_is_refused(paths, message):
    with pytest.raises(InputError, match=message):
        sides(touch(Path("s"), *paths), folder("t", "cat"))


def test_a_target_inside_the_source_is_refused():
    with pytest.raises(InputError, match="inside the source"):
        sides(folder("s", "cat", "dog", "new"), Path("s/new"))


@pytest.mark.parametrize(("name", "message"), [("b", "b does not exist"), ("a.zip", "unpack an archive")])
def test_other_paths_are_refused(name, message):
    with pytest.raises(InputError, match=message):
        read_input(touch(Path(), "a.zip") / name)


@pytest.mark.parametrize(("module", "limit"), [(folders, "MAX_FILES"), (sides_module, "MAX_CLASSES")])
def test_limits(monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(InputError, match=r"limit (of|is) 2"):
        sides(folder("s", "a", "b", "c"), folder("t", "a"))
