"""Zip and tar archives, and the formats that are not read."""

import io
import os
import shutil
import tarfile
import zipfile

import numpy as np
import pytest

from workbench import WorkbenchError
from workbench.datasets import images
from workbench.datasets.importers import archives
from workbench.datasets.importers.sources import open_listing


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
@pytest.mark.parametrize("is_wrapped", [False, True])
def test_an_archive_is_the_same_as_its_directory(source, tmp_path, kind, is_wrapped):
    root = source.write_images("{name}/{index}.png")
    (root / "ann/._1.png").write_text("resource fork")
    location = (tmp_path, root.name) if is_wrapped else (root, ".")
    path = shutil.make_archive(tmp_path / "faces", kind, *location)
    dataset = source.load(path)
    assert (dataset.fingerprint, dataset.skipped) == (source.load().fingerprint, ())


def test_tar_links_and_parent_components_stay_inside_the_archive(source, tmp_path):
    source.write_images("{name}/{index}.png")
    os.link(source.root / "ann/1.png", source.root / "ann/again.png")
    (source.root / "latest").symlink_to("cy")
    (source.root / "bob/outside.png").symlink_to(source.root / "ann/2.png")
    with tarfile.open(tmp_path / "faces.tar", "w") as archive:
        archive.add(source.root, "../faces")
    dataset = source.load(tmp_path / "faces.tar")
    assert dataset.people == {"ann": 5, "bob": 4, "cy": 4}
    assert dataset.faces[0].source == "faces/ann/1.png"


def write_zip_with_raw_name(source, path, raw_name):
    placeholder = "X" * len(raw_name)
    source.write_images("{name}/{index}.png")
    with zipfile.ZipFile(path, "w") as archive:
        for file in sorted(source.root.glob("*/*")):
            archive.write(file, f"{file.parent.name.replace('cy', placeholder)}/{file.name}")
    path.write_bytes(path.read_bytes().replace(f"{placeholder}/".encode(), raw_name + b"/"))
    return path


@pytest.mark.parametrize(("name", "encoding"), [("Zoë 顔", "utf-8"), ("Renée", "cp437")])
def test_a_zip_name_without_the_utf8_flag_is_read(source, tmp_path, name, encoding):
    path = write_zip_with_raw_name(source, tmp_path / "a.zip", name.encode(encoding))
    assert name in source.load(path).people


@pytest.mark.parametrize(
    ("name", "encoding"), [("Renée", "cp1252"), ("张伟", "gbk"), ("Иван", "cp866")]
)
def test_a_zip_name_in_an_unknown_code_page_is_refused(source, tmp_path, name, encoding):
    path = write_zip_with_raw_name(source, tmp_path / "a.zip", name.encode(encoding))
    with pytest.raises(WorkbenchError, match="is not UTF-8"):
        source.load(path)


def test_an_oversized_zip_is_refused_before_it_is_unpacked(source, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "big.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("Ann/1.png", bytes(2**20))
    monkeypatch.setattr(archives, "MAX_ARCHIVE_BYTES", 2**19)
    monkeypatch.setattr(zipfile.ZipFile, "open", None)
    with pytest.raises(WorkbenchError, match="past the limit"):
        source.load(tmp_path / "big.zip")


def test_an_oversized_tar_member_is_refused_by_its_header(source, tmp_path):
    member = tarfile.TarInfo("Ann/1.png")
    member.size = 2**40
    (tmp_path / "big.tar").write_bytes(member.tobuf(tarfile.GNU_FORMAT) + bytes(1024))
    with pytest.raises(WorkbenchError, match="past the limit"):
        source.load(tmp_path / "big.tar")


@pytest.mark.parametrize("kind", ["tar", "gztar"])
def test_a_truncated_tar_is_not_read_in_part(source, tmp_path, kind):
    path = tmp_path / shutil.make_archive(
        tmp_path / "a", kind, source.write_images("{name}/{row}.png")
    )
    with tarfile.open(path) as archive:
        offset = archive.getmembers()[8].offset
    path.write_bytes(path.read_bytes()[:offset])
    with pytest.raises(WorkbenchError, match="not a readable tar archive"):
        source.load(path)


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_a_damaged_archive_is_listed_or_refused_by_name(tmp_path, kind):
    for name in ("set/a/1.pgm", "set/a/2.pgm", "set/b/1.pgm"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(b"P5 4 4 255 " + bytes(range(16)))
    path = tmp_path / shutil.make_archive(tmp_path / "damaged", kind, tmp_path / "set")
    original, rng, refusal_count = path.read_bytes(), np.random.default_rng(0), 0
    for _ in range(200):
        content = np.frombuffer(original, np.uint8).copy()
        content[rng.integers(len(content), size=3)] = rng.integers(256, size=3)
        path.write_bytes(
            content[: rng.choice([len(content), rng.integers(len(content))])].tobytes()
        )
        try:
            with open_listing(path) as listing:
                assert 1 <= len(listing.entries) <= 3
                for entry in listing.entries:
                    images.decode_image(images.read_bytes(entry.opener))
        except WorkbenchError as error:
            refusal_count += "damaged." in str(error)
    assert refusal_count > 20


def create_npy():
    stream = io.BytesIO()
    np.save(stream, np.zeros(3))
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("faces.rar", b"Rar!\x1a\x07", "RAR archive.*unpack it"),
        ("faces.zip", b"7z\xbc\xaf\x27\x1c", "7-Zip archive.*unpack it"),
        ("list.xlsx", b"PK\x03\x04", "spreadsheet.*as CSV"),
        ("faces.mat", b"MATLAB 7.3 MAT-file", "MATLAB 7.3.*-v7"),
        ("faces.npy", create_npy(), r"holds faces \(3,\); it needs .* beside labels.npy"),
        ("faces.pkl", b"\x80\x04.", "pickle.*can run code"),
        ("clip.mp4", b"\0\0\0 ftypisom", "video.*people add"),
        ("one.pgm", b"P5 1 1 255 x", "one image"),
        ("faces.zip", b"not a zip", "not a readable zip"),
    ],
)
def test_a_format_that_is_not_read_is_named_with_advice(source, name, content, message):
    (source.root / name).write_bytes(content)
    with pytest.raises(WorkbenchError, match=message):
        source.load(source.root / name)


def test_a_directory_without_images_says_what_it_holds(source):
    with pytest.raises(WorkbenchError, match=r"no images in .* directory named after them"):
        source.load()
    (source.root / "ORL.mat").touch()
    with pytest.raises(WorkbenchError, match=r"holds a \.mat file"):
        source.load()
    with pytest.raises(WorkbenchError, match="no directory or file"):
        source.load(source.root / "absent")
