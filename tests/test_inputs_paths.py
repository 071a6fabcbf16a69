"""Paths that were written on another machine or system."""

import shutil
from pathlib import Path

import pytest

from protoadapt.errors import InputError
from tests.support import read_input, touch

TAILS = [f"{name}/frame {number}.jpg" for name in ("bike", "mug") for number in (1, 2)]


@pytest.fixture(autouse=True)
def office(tmp_path, monkeypatch):
    """Its two domains have the same file names."""
    monkeypatch.chdir(touch(tmp_path, "elsewhere/.keep") / "elsewhere")
    return touch(
        tmp_path / "data/office", *(f"{each}/{tail}" for each in ("dslr", "webcam") for tail in TAILS)
    )


def found_files(office, paths, beside="..", root=None):
    (file := touch(office / beside, "a.csv") / "a.csv").write_text("".join(f"{path},x\n" for path in paths))
    images = read_input(file, root and office / root).images
    return [
        Path(each).resolve().relative_to(office).as_posix() if Path(each).exists() else None
        for each in images
    ]


@pytest.mark.parametrize(
    "start",
    [
        "/home/ann/sets/office/dslr/",
        "C:\\Users\\Ann Lee\\Office\\DSLR\\",
        "\\\\server\\share\\dslr\\",
        "../../old/dslr/",
        "office31/dslr/",
        "~/sets/dslr/",
        "s3://bucket/dslr/",
        "file:///C:/My%20Sets/dslr/",
    ],
)
@pytest.mark.parametrize(
    ("beside", "root"),
    [
        ("../../lists", "."),
        ("../../lists", ".."),
        ("../../lists", "dslr"),
        (".", None),
        ("lists", None),
        ("dslr", None),
    ],
)
def test_the_longest_tail_is_found(office, start, beside, root):
    assert found_files(office, [start + tail for tail in TAILS], beside, root) == [
        f"dslr/{tail}" for tail in TAILS
    ]


def test_an_address_is_decoded_and_the_predictions_keep_it(office):
    paths = [f"https://host.example/dslr/{tail.replace(' ', '%20')}?key=1" for tail in TAILS]
    assert found_files(office, paths) == [f"dslr/{tail}" for tail in TAILS]
    assert read_input(office / "../a.csv").paths == paths


def test_a_list_may_be_joined_from_several_machines(office):
    paths = [f"dslr/{TAILS[0]}", f"/x/dslr/{TAILS[1]}", f"D:/y/z/webcam/{TAILS[2]}"]
    assert found_files(office, paths, ".") == [f"dslr/{TAILS[0]}", f"dslr/{TAILS[1]}", f"webcam/{TAILS[2]}"]


def test_a_tail_that_fits_twice_is_a_question(office):
    paths = [f"/sets/amazon/{tail}" for tail in TAILS]
    with pytest.raises(InputError, match=r"could be any of .*dslr/bike.*webcam/bike.*--root"):
        found_files(office, paths)
    assert found_files(office, paths, root="webcam") == [f"webcam/{tail}" for tail in TAILS]


@pytest.mark.parametrize("start", ["/sets/office/dslr/", "office/dslr/", "{office}/dslr/"])
def test_a_missing_image_is_not_taken_from_another_domain(office, start):
    (office / "dslr" / TAILS[0]).unlink()
    found = found_files(office, [start.format(office=office) + tail for tail in TAILS])
    assert found == [None, *(f"dslr/{tail}" for tail in TAILS[1:])]


@pytest.mark.parametrize("start", ["amazon/", "/sets/test/"])
def test_another_set_stands_in_only_under_a_root(office, start):
    shutil.rmtree(office / "dslr")
    with pytest.raises(InputError, match=r"is not there, and could be .*webcam/bike.*--root"):
        found_files(office, paths := [start + tail for tail in TAILS], ".")
    assert found_files(office, paths, ".", "webcam") == [f"webcam/{tail}" for tail in TAILS]


def test_two_paths_never_become_one_file(office):
    with pytest.raises(InputError, match="are not in"):
        found_files(office, ["/x/cat/frame 1.jpg", "/x/dog/frame 1.jpg"], root="dslr/bike")


def test_bare_names_are_found_in_several_folders(office):
    touch(office, "part_1/a1.jpg", "part_2/b1.png")
    assert found_files(office, ["a1", "b1"]) == ["part_1/a1.jpg", "part_2/b1.png"]


def test_bare_names_take_their_folder_from_another_column(office):
    (office / "dslr/a.csv").write_text("".join(f"{tail.replace('/', ',')}\n" for tail in TAILS))
    found = read_input(office / "dslr/a.csv")
    assert (found.paths, found.labels) == (TAILS, ["bike", "bike", "mug", "mug"])


def test_an_id_of_two_images_is_a_question(office):
    touch(office, "a1.jpg", "a1.png")
    with pytest.raises(InputError, match=r"a1 could be any of a1\.jpg, a1\.png"):
        found_files(office, ["a1"], ".")
