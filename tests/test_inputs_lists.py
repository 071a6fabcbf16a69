"""Lists and tables as people and spreadsheets save them."""

import unicodedata
from pathlib import Path

import pytest

from protoadapt.errors import InputError
from tests.support import read_input, touch

PATHS, LABELS = ["my cats/a, b.jpg", "dogs/été.PNG"], ["big cat", "dog"]
A, B = PATHS


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(touch(tmp_path, "elsewhere/.keep") / "elsewhere")
    touch(tmp_path, *PATHS)

    def read(name, text, root=None):
        touch(tmp_path, name)
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_input(tmp_path / name, root)

    return read


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", f"{A} big cat\n{B} dog"),
        ("a.txt", f"\ufeff{A}\tbig cat \r\n\r\n  {B}   dog\r\n"),
        ("a.txt", f"{A} big cat\r{B} dog\r".replace("/", "\\")),
        ("a.txt", f'path label\n# a comment\n"{A}" "big cat"\n./{B};dog\ndogs/._x.jpg dog\n'),
        ("a.txt", unicodedata.normalize("NFD", f"MY CATS/A, B.JPG big cat\n{B} dog")),
        ("list/a.txt", f"{A} big cat\n{B} dog"),
        ("a.csv", f'path,label\n"{A}",big cat\n{B},dog\n'),
        ("a.csv", f'"{A}", big cat\n{B}, dog\n'),
        ("a.csv", f"\ufeffPath;Label\r\n{A};big cat\r\n;\r\n\r\n{B};dog\r\n".replace("/", "\\")),
        ("a.csv", f"sep=;\nMy photos;;\nDatei;Klasse;\n{A};big cat;\n{B};dog;\n"),
        ("a.csv", f',Class Name,size,File Name\n0,big cat,3,"{A}"\n1,dog,4,{B}\n'),
        ("a.csv", f"path;label\n{A};big cat\n# checked; twice; by Ann\n{B};dog\n"),
        ("a.csv", f"path;label\n{A};big cat\npath;label\n{B};dog\n"),
        ("a.csv", f"mask;image;label\nm.png;{A};big cat\nn.png;{B};dog\n"),
        ("a.csv", f"{A};big\u00a0cat\n{B};dog\u200b\n"),
        ("a.tsv", f"big cat\t{A}\ndog\t{B}\n"),
    ],
)
def test_every_form_gives_the_same(read, tmp_path, name, text):
    found = read(name, text)
    assert (found.paths, found.labels) == (PATHS, LABELS)
    assert [Path(file).resolve() for file in found.images] == [tmp_path / path for path in PATHS]


@pytest.mark.parametrize(("name", "text"), [("a.txt", f"{A}\n{B}\n"), ("a.csv", f'path\n"{A}"\n{B}\n')])
def test_paths_alone_are_unlabelled(read, name, text):
    found = read(name, text)
    assert (found.paths, found.labels) == (PATHS, ["", ""])


@pytest.mark.parametrize("label", ["NA", "None", "007", "1e5", "#1", "-1"])
def test_a_label_stays_as_written(read, label):
    assert read("a.csv", f"label,path\n{label},{B}\n").labels == [label]


def test_whole_numbers_lose_the_point_that_pandas_adds(read):
    assert read("a.csv", f"path,label\n{B},10.0\n{B},\n").labels == ["10", ""]


def test_a_label_that_was_guarded_for_spreadsheets_is_read_back(read):
    assert read("a.csv", f"path,label,confidence\n{B},'=cat,0.5\n").labels == ["=cat"]


def test_an_image_with_two_labels_keeps_both_lines(read):
    assert read("a.txt", f"{B} 0\n{A} 1\n{B} 2\n").labels == ["0", "1", "2"]


def test_a_missing_file_keeps_its_row(read):
    assert read("a.txt", f"{B} 0\ngone.jpg 1\n").paths == [B, "gone.jpg"]


def test_a_first_line_that_is_skipped_is_mentioned(read, caplog):
    assert read("a.txt", f"x.raw 0\n{B} 1\n").paths == [B]
    assert "line 1 ('x.raw 0')" in caplog.text


def test_absolute_paths(read, tmp_path):
    assert read("far/away/a.txt", f"{tmp_path / B} 0").images == [str(tmp_path / B)]


def test_a_root_can_be_given(read, tmp_path):
    with pytest.raises(InputError, match=r"été\.PNG, are not in .*--root"):
        read("far/away/a.txt", "été.PNG 0")
    assert read("far/away/a.txt", "été.PNG 0", tmp_path / "dogs").images == [str(tmp_path / B)]


def test_two_possible_roots_are_not_guessed_between(read, tmp_path):
    touch(tmp_path, "test/1.jpg", "images/1.jpg")
    with pytest.raises(InputError, match="fit several folders"):
        read("test.csv", "1.jpg,cat")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "", "names no image"),
        ("a.csv", "path,label\n", "names no image"),
        ("a.txt", f"{B} 0\nx.raw 1\n", "line 2: expected the path of an image"),
        ("a.csv", f"path,label\n{B},dog\n,cat\n", "line 3: expected the path of an image"),
        ("a.csv", f"path,label\n{B},dog, small\n", "line 2 has too many cells"),
        ("a.csv", f'path,label\n{B},"dog\n{B},cat\n', "quote left open"),
        ("a.csv", f"path,label,Label\n{B},a,b\n", "2 columns called label"),
        ("a.csv", f"{B},{B},dog\n", "several columns of images"),
        ("a.csv", f"{B},dog\n".encode("cp1252"), "not UTF-8"),
        ("a.csv", f"{B},dog\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_list_is_refused_by_name(read, name, text, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(name, text)
