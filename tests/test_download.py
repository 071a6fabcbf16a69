"""Every catalogue entry, on small stand-ins with the real layout, served from loopback."""

import hashlib
import io
import json
import os
import shutil
import tarfile
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pyarrow import parquet, table
from scipy.io import savemat

from protoadapt.data.catalogue import Dataset, Part, Source, catalogue
from protoadapt.data.downloads import part_images
from protoadapt.data.public_sets import find_obtainable, obtain
from protoadapt.data.tasks import Split
from protoadapt.errors import InputError

VISDA = "aeroplane bicycle bus car horse knife motorcycle person plant skateboard train truck".split()  # noqa: SIM905


def pack(path, members):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        return
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(content, str):
                info.type, info.linkname, content = tarfile.SYMTYPE, content, b""
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))


def by_domain(dataset):
    table = obtain(dataset)
    return {name: table.take(np.flatnonzero(table.domains == name)) for name in dict.fromkeys(table.domains)}


def md5(path):
    return f"md5:{hashlib.md5(path.read_bytes()).hexdigest()}"


@pytest.fixture(autouse=True)
def _sources_are_tried(store, monkeypatch):
    """Every URL in this file is on loopback."""
    monkeypatch.delenv("PROTOADAPT_MIRROR_ONLY")


@pytest.fixture
def toy(server):
    """Makes a data set with the given URL paths as its sources, and serves a good copy as `good.tar.gz`."""
    random = np.random.default_rng(0)
    pack(server.folder / "good.tar.gz", {f"top/{domain}/cat/1.jpg": random.bytes(9000) for domain in "ab"})

    def make(*paths, check=None):
        sources = [
            Source("toy.tar.gz", check or md5(server.folder / "good.tar.gz"), f"{server.url}/{path}")
            for path in paths
        ]
        return Dataset("toy", "images", {"a": "A", "b": "B"}, parts=[Part(["a", "b"], sources)])

    return make


@pytest.mark.parametrize(
    ("name", "source", "folders", "classes"),
    [
        (
            "office31",
            0,
            [f"top/data/Office31/{each}/images" for each in ("amazon", "dslr", "webcam")],
            ["bike", "mug"],
        ),
        (
            "office31",
            1,
            [f"office31/{each}/images" for each in ("amazon", "dslr", "webcam")],
            ["bike", "mug"],
        ),
        (
            "office_caltech10",
            0,
            [f"top/{each}" for each in ("Caltech", "amazon", "dslr", "webcam")],
            ["bike", "mug"],
        ),
        (
            "office_home",
            0,
            [f"officehome/{each}" for each in ("art", "clipart", "product", "real")],
            ["Table", "TV"],
        ),
        (
            "office_home",
            1,
            [f"Top/{each}" for each in ("Art", "Clipart", "Product", "Real World")],
            ["Table", "TV"],
        ),
        ("visda", 0, ["train", "validation"], VISDA),
    ],
)
def test_image_sets(name, source, folders, classes, server):
    entry, parts = catalogue()[name], []
    folder_of = dict(zip(entry.domains, folders, strict=True))
    for part in entry.parts:
        real = part.sources[source]
        members = {
            f"{folder_of[each]}/{label}/1.jpg": label.encode() for each in part.domains for label in classes
        }
        count, first = len(members), folder_of[part.domains[0]]
        clutter = [
            f"{first}/.DS_Store",
            f"{first}/image_list.txt",
            f"__MACOSX/{first}/x/._1.jpg",
            "top/figure.png",
        ]
        pack(server.folder / real.file, members | dict.fromkeys(clutter, b"clutter"))
        parts.append(Part(part.domains, [Source(real.file, f"count:{count}", f"{server.url}/{real.file}")]))
    domains = by_domain(replace(entry, parts=parts))
    assert list(domains) == list(entry.domains)
    for domain in domains.values():
        assert domain.labels.tolist() == classes
        assert [Path(file).read_text() for file in domain.images] == classes


@pytest.mark.parametrize(
    ("name", "arrays"),
    [
        ("office_caltech10_decaf6", {"feas": np.ones((2, 4096)), "labels": np.array([[1.0], [10.0]])}),
        ("imageclef", {"resnet50_features": np.ones((2, 2048, 1, 1)), "labels": np.array([[0, 11]])}),
        (
            "office_home_resnet50",
            {"resnet50_features": np.ones((2, 2048, 1, 1)), "labels": np.array([[0, 64]])},
        ),
    ],
)
def test_published_feature_sets(name, arrays, server):
    savemat(file := server.folder / "stand-in.mat", arrays)
    blob = hashlib.sha1(b"blob %d\0" % file.stat().st_size + file.read_bytes()).hexdigest()
    entry = catalogue()[name]
    parts = [
        Part(part.domains, [Source(part.sources[0].file, f"git:{blob}", f"{server.url}/stand-in.mat")])
        for part in entry.parts
    ]
    first, *_, last = entry.classes.values()
    domains = by_domain(replace(entry, parts=parts))
    assert list(domains) == list(entry.domains)
    for domain in domains.values():
        assert domain.labels.tolist() == [first, last]
        assert domain.features.shape in [(2, 4096), (2, 2048)]

    parts[0] = Part(
        parts[0].domains, [replace(parts[0].sources[0], file="gone.mat", url=f"{server.url}/gone")]
    )
    (limited,), (problem,) = find_obtainable([replace(entry, parts=parts)])
    assert list(limited.domains) == list(entry.domains)[1:]
    assert "gone.mat" in problem


def write_shard(path, rows, names):
    """As the hub's Office-Home. A row is (domain, class, file name); an image holds its class's name."""
    domains, classes, _ = zip(*rows, strict=True)
    images = [{"bytes": label.encode(), "path": file} for _, label, file in rows]
    kinds = {"image": {"_type": "Image"}, "label": {"names": names, "_type": "ClassLabel"}}
    columns = {"image": images, "domain": domains, "label": list(map(names.index, classes))}
    parquet.write_table(
        table(columns, metadata={"huggingface": json.dumps({"info": {"features": kinds}})}), path
    )


@pytest.fixture
def office_home(server):
    """The catalogue's entry, whose three shards are stand-ins. Domains run across their ends."""
    entry, shards = catalogue()["office_home"], []
    rows = [
        (domain, label, file)
        for domain in ("Art", "Clipart", "Product", "Real World")
        for label, file in [("TV", "00002.jpg"), ("Table", None), ("TV", "00001.jpg")]
    ]
    for number, shard in enumerate(entry.parts[0].shards):
        write_shard(file := server.folder / shard.file, rows[4 * number :][:4], ["TV", "Table"])
        shards.append(replace(shard, url=f"{server.url}/{shard.file}", check=md5(file)))
    return replace(entry, parts=[replace(entry.parts[0], shards=shards)])


def test_office_home_comes_in_shards(office_home, server):
    domains = by_domain(office_home)
    assert list(domains) == ["art", "clipart", "product", "real"] and len(server.requests) == 3
    for domain in domains.values():
        assert [Path(file).read_text() for file in domain.images] == ["Table", "TV", "TV"]
        assert domain.labels.tolist() == ["Table", "TV", "TV"]
        assert [Path(path).name[:5] for path in domain.paths] == ["image", "00001", "00002"]


def test_without_one_shard_the_error_names_every_way_to_get_the_set(office_home, server):
    (server.folder / "office_home-1.parquet").unlink()
    wanted = (
        r"Save https://www\S+ as OfficeHome\S+ or( \S+ as office_home-\d.parquet (and|in)){3}.*1.parquet: 404"
    )
    with pytest.raises(InputError, match=wanted):
        obtain(office_home)


@pytest.mark.parametrize("name", ["office31", "office_home"])
def test_an_archive_that_is_no_longer_online_still_serves(name, store, monkeypatch):
    monkeypatch.setenv("PROTOADAPT_MIRROR_ONLY", "1")
    entry, file = catalogue()[name], store / "downloads" / f"{name}.tar.gz"
    file.parent.mkdir()
    pack(file, {f"top/{domain}/Bike/1.jpg": b"x" for domain in entry.domains})
    (part,) = entry.parts
    sources = [each if each.url or each.page else replace(each, check=md5(file)) for each in part.sources]
    assert list(by_domain(replace(entry, parts=[replace(part, sources=sources)]))) == list(entry.domains)


def test_a_shard_with_the_real_file_lists_gives_the_published_sizes(tmp_path):
    if not (lists := os.environ.get("PROTOADAPT_LISTS")):
        pytest.skip("set PROTOADAPT_LISTS to a folder with office_home/<Domain>.txt")
    paths = [word for file in Path(lists).glob("office_home/*.txt") for word in file.read_text().split()[::2]]
    rows = [path.replace("RealWorld", "Real World").split("/") for path in paths]
    write_shard(shard := tmp_path / "all.parquet", rows, sorted({label for _, label, _ in rows}))
    entry = catalogue()["office_home"]
    found = np.array([name.split("/") for name in dict(part_images(entry, entry.parts[0], shard))])
    source, _ = entry.splits["universal"].sides(found[:, 1].tolist())
    assert np.unique_counts(found[:, 0]).counts.tolist() == [2427, 4365, 4439, 4357]
    assert np.unique_counts(found[np.isin(found[:, 1], source), 0]).counts.tolist() == [743, 1116, 1077, 1203]


def test_a_shard_without_class_names_is_refused(tmp_path):
    parquet.write_table(
        table({"image": [b"x"], "domain": ["Art"], "label": [0]}), shard := tmp_path / "a.parquet"
    )
    entry = catalogue()["office_home"]
    with pytest.raises(InputError, match="no table of images, domains and named labels"):
        list(part_images(entry, entry.parts[0], shard))


def test_visda_splits():
    splits = catalogue()["visda"].splits
    assert splits["universal"].sides(VISDA) == (VISDA[:9], VISDA[:6] + VISDA[9:])
    source, target = splits["open"].sides(VISDA)
    assert source == ["bicycle", "bus", "car", "motorcycle", "train", "truck"]
    assert sorted(target) == VISDA


@pytest.mark.parametrize(
    ("split", "cause"), [(Split(["cow"]), "'cow'"), (Split(["bus"], ["bus"]), "twice"), (Split(10, 3), "13")]
)
def test_a_bad_split_names_its_cause(split, cause):
    with pytest.raises(InputError, match=cause):
        split.sides(VISDA)


def test_sources_are_tried_in_turn_and_only_once(toy, server):
    (server.folder / "login.html").write_text("<html>")
    dataset = toy("dead", "login.html", "good.tar.gz", "never")
    assert obtain(dataset).manifest() == obtain(dataset).manifest()
    assert server.requests == ["/dead", "/login.html", "/good.tar.gz"]


@pytest.mark.parametrize("as_url", [False, True])
def test_the_mirror_comes_first(as_url, toy, server, monkeypatch):
    shutil.copy(server.folder / "good.tar.gz", server.folder / "toy.tar.gz")
    monkeypatch.setenv("PROTOADAPT_MIRROR", server.url if as_url else str(server.folder))
    assert by_domain(toy("never"))["a"].paths.tolist() == ["a/cat/1.jpg"]
    assert server.requests == ["/toy.tar.gz"] * as_url


@pytest.mark.parametrize("check", [None, "count:2"])
def test_a_partial_download_leaves_nothing_and_the_error_says_what_to_put_where(check, toy, server, store):
    (server.folder / "cut.tar.gz").write_bytes((server.folder / "good.tar.gz").read_bytes()[:-3000])
    dataset = toy("cut.tar.gz", check=check)
    with pytest.raises(InputError, match=f"as toy.tar.gz in {store / 'downloads'}"):
        obtain(dataset)
    assert not [path for path in store.rglob("*") if path.is_file() and path.suffix != ".lock"]
    shutil.copy(server.folder / "good.tar.gz", store / "downloads" / "toy.tar.gz")
    assert len(obtain(dataset)) == 2


@pytest.mark.parametrize("name", ["../a/cat/out.jpg", "a/../out.jpg", "{tmp}/a/cat/out.jpg", r"a\..\out.jpg"])
def test_an_archive_cannot_write_outside_its_folder(name, toy, server, tmp_path):
    pack(bad := server.folder / "bad.tar.gz", {name.format(tmp=tmp_path): b"x"})
    with pytest.raises(InputError, match="points outside"):
        obtain(toy("bad.tar.gz", check=md5(bad)))
    assert not list(tmp_path.parent.rglob("out.jpg"))


def test_links_in_an_archive_are_not_made(toy, server, tmp_path):
    members = {
        "a/cat": str(tmp_path),
        "a/cat/1.jpg": b"x",
        "b/cat/1.jpg": b"y",
        "b/cat/2.jpg": "../../a/cat/1.jpg",
    }
    pack(linked := server.folder / "linked.tar.gz", members)
    assert by_domain(toy("linked.tar.gz", check=md5(linked)))["b"].paths.tolist() == ["b/cat/1.jpg"]
    assert not (tmp_path / "1.jpg").exists()


def test_the_password_of_a_mirror_is_not_shown(toy, server, monkeypatch):
    monkeypatch.setenv("PROTOADAPT_MIRROR", server.url.replace("//", "//me:s3cret@"))
    with pytest.raises(InputError, match=f"Tried {server.url}/toy.tar.gz: 404") as caught:
        obtain(toy("dead"))
    assert "s3cret" not in str(caught.value)


def test_a_changed_image_in_the_store_is_restored(toy):
    table = obtain(toy("good.tar.gz"))
    before = table.manifest()
    Path(table.images[0]).write_bytes(b"changed")
    assert table.manifest() != before
    assert obtain(toy("good.tar.gz")).manifest() == before


def test_digits_are_the_same_every_time(store):
    first = {name: domain.manifest() for name, domain in by_domain(catalogue()["digits"]).items()}
    shutil.rmtree(store)
    assert {name: domain.manifest() for name, domain in by_domain(catalogue()["digits"]).items()} == first
    assert [domain["samples"] for domain in first.values()] == [600, 600]
