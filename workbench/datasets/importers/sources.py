"""Choosing the importer for a path, and listing the images of a directory or an archive."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

lazy from natsort import natsorted

from workbench.datasets import images
from workbench.datasets.directories import FileTree, list_directory
from workbench.datasets.importers import archives, array_files
from workbench.datasets.importers.annotations import read_label_files, read_xmp
from workbench.datasets.importers.feature_tables import MAX_TABLE_BYTES, read_feature_table
from workbench.datasets.importers.list_files import read_list
from workbench.datasets.listing import Entry, Listing, Skipped, check_image_count
from workbench.datasets.names import escape_undecodable
from workbench.utils import progress
from workbench.utils.errors import WorkbenchError

_UNPACK = "unpack it and open the directory"
_SAVE_AS_CSV = "save the sheet as CSV and open that"
_SAVE_AS_NPZ = "save the images and labels with numpy.savez(path, images=..., labels=...)"
_ENROLL_VIDEO = "add its faces with `face-workbench people add MODEL NAME VIDEO`, or in Live"
_CONVERT = "convert the images to JPEG or PNG"

# Name, advice, suffixes, signatures.
_UNSUPPORTED: tuple[tuple[str, str, str, tuple[bytes, ...]], ...] = (
    ("a RAR archive", _UNPACK, ".rar", (b"Rar!\x1a",)),
    ("a 7-Zip archive", _UNPACK, ".7z", (b"7z\xbc\xaf\x27\x1c",)),
    ("a disk image", _UNPACK, ".iso .dmg", ()),
    ("a spreadsheet", _SAVE_AS_CSV, ".xlsx .xlsm .xlsb .xls .ods .numbers", (b"\xd0\xcf\x11\xe0",)),
    ("a MATLAB 7.3 file", "save it in MATLAB with save(..., '-v7')", "", (b"MATLAB 7.3",)),
    ("an HDF5 file", _SAVE_AS_NPZ, ".h5 .hdf5", (b"\x89HDF",)),
    (
        "a pickle, which can run code when it is loaded",
        _SAVE_AS_NPZ,
        ".pkl .pickle .pkz .joblib .pt .pth",
        (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"),
    ),
    ("a Parquet or Arrow table", _SAVE_AS_NPZ, ".parquet .arrow .feather", (b"PAR1", b"ARROW1")),
    ("a record file", "export the images to one directory per person", ".tfrecord .rec .mdb", ()),
    ("an SQLite database", "export a CSV list of paths and names", ".sqlite", (b"SQLite format",)),
    ("a document", "save its images to one directory per person", ".pdf .docx .pptx", (b"%PDF",)),
    ("a video", _ENROLL_VIDEO, ".mp4 .m4v .mov .avi .mkv .webm .wmv .flv .ts .m2ts .mpg", ()),
    ("a raw or layered image", _CONVERT, " ".join([".svg", *images.UNREAD_FORMATS]), ()),
    ("a neural network", "choose it with --embedding-model", ".onnx", ()),
    (
        "a JSON, XML or YAML file",
        "if it labels images, open the directory that holds them; a recipe goes after --recipe",
        ".json .jsonl .xml .yaml .yml",
        (),
    ),
)
_ARRAY_READERS = {
    ".mat": array_files.read_mat,
    ".npz": array_files.read_npz,
    ".npy": array_files.read_npy,
}
_ARCHIVE_OPENERS = {".zip": archives.open_zip, ".tar": archives.open_tar, ".tgz": archives.open_tar}
_CONTAINER_SUFFIXES = (*_ARRAY_READERS, *_ARCHIVE_OPENERS, ".gz", ".bz2", ".xz", ".csv", ".fwm")
_COMPRESSION_SIGNATURES = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
# Text that can start like a Netpbm or BMP header.
_TEXT_SUFFIXES = (".txt", ".csv", ".tsv", ".md", ".xml", ".xmp", ".json", ".yaml", ".info")


def _describe_unsupported(suffix: str, header: bytes = b"") -> tuple[str, str] | None:
    """Return the name of a known format that is not read, and what to do with it."""
    for name, advice, suffixes, signatures in _UNSUPPORTED:
        if suffix in suffixes.split() or header.startswith(signatures):
            return name, advice
    return None


def _detect_format(suffix: str, header: bytes) -> str:
    """Return the usual suffix of the format that the first 512 bytes show, else `suffix`."""
    if header.startswith(b"MATLAB"):
        return ".mat"
    if header.startswith(_COMPRESSION_SIGNATURES) or header[257:262] == b"ustar":
        return ".tar"
    return ".zip" if header.startswith(b"PK\x03\x04") and suffix != ".npz" else suffix


def _describe_contents(suffix_counts: Counter[str]) -> str:
    """Return advice for a directory or archive that holds no images."""
    for suffix, _ in suffix_counts.most_common():
        if suffix in _CONTAINER_SUFFIXES:
            return f"it holds a {suffix} file: open that file itself, unpacked."
        if found := _describe_unsupported(suffix):
            return f"it holds {found[0]} ({suffix}): {found[1]}."
    return "put each person's images in a directory named after them."


def _get_exclusion_reason(name: PurePosixPath) -> str | None:
    """Return why a file is left out by its name: its format, or Yale B's conventions."""
    if name.suffix.lower() in images.UNREAD_FORMATS:
        return images.describe_unread(name.suffix.lower())
    if name.suffix == ".bad":
        return "marked as bad by its name"
    if name.stem.endswith("_Ambient") and name.suffix == ".pgm":
        return "an ambient-light reference, not a face"
    return None


def _list_images(root: Path, name: str, files: FileTree) -> Listing:
    """List the images among `files`, with the columns of any label files beside them."""
    listing = Listing(name, "files")
    headers: dict[tuple[str, ...], images.ImageHeader] = {}
    has_sidecars = any(parts[-1].lower().endswith(".xmp") for parts in files)
    for parts in natsorted(sorted(files)):
        progress.check_cancelled()
        file, opener = PurePosixPath(parts[-1]), files[parts]
        is_text = file.suffix.lower() in _TEXT_SUFFIXES
        reason = _get_exclusion_reason(file)
        if not reason and (
            images.has_image_suffix(file.name) or (not is_text and images.is_image(opener))
        ):
            check_image_count(len(headers) + 1)
            headers[parts] = header = images.read_header(opener, has_sidecars)
            if header.page_count > 1:
                reason = f"a TIFF of {header.page_count} pages, of which only the first is read"
        if reason:
            listing.skipped.append(Skipped(escape_undecodable(str(root.joinpath(*parts))), reason))
    if not headers:
        suffixes = Counter(PurePosixPath(parts[-1]).suffix.lower() for parts in files)
        raise WorkbenchError(f"There are no images in {root}; {_describe_contents(suffixes)}")
    annotations = read_label_files(files, list(headers), listing) or read_xmp(
        files, headers, listing
    )
    for parts in headers:
        source = "/".join(parts)
        for box, columns in (annotations.get(parts) or {None: {}}).items():
            listing.entries.append(Entry(str(root / source), source, files[parts], columns, box))
    check_image_count(len(listing.entries))
    return listing


def _read_text_file(path: Path) -> Listing:
    """Read a list of images, or else a table of feature vectors."""
    try:
        return read_list(path)
    except WorkbenchError:
        if path.stat().st_size > MAX_TABLE_BYTES or not (arrays := read_feature_table(path)):
            raise
    return array_files.list_arrays(path, arrays)


@contextmanager
def open_listing(path: Path) -> Iterator[Listing]:
    """List the images of any supported source. They can be read until the block ends."""
    if path.is_dir():
        files, skipped = list_directory(path)
        if any(path.glob("*.npy")) and not any(images.has_image_suffix(key[-1]) for key in files):
            yield array_files.read_npy(path)
            return
        listing = _list_images(path, path.resolve().name, files)
        listing.skipped += skipped
        yield listing
        return
    if not path.is_file():
        raise WorkbenchError(f"There is no directory or file at {path}.")
    try:
        with path.open("rb") as stream:
            header = stream.read(512)
    except OSError as error:
        raise WorkbenchError(f"Cannot read {path}: {error.strerror}.") from error
    suffix = path.suffix.lower()
    kind = _detect_format(suffix, header)
    if unsupported := _describe_unsupported(suffix, header):
        name, advice = unsupported
        raise WorkbenchError(f"{path} is {name}, which is not read as a dataset; {advice}.")
    if kind in _ARCHIVE_OPENERS:
        with _ARCHIVE_OPENERS[kind](path) as files:
            yield _list_images(path, re.sub(r"(?i)\.tar$", "", path.stem), files)
    elif kind in _ARRAY_READERS:
        yield _ARRAY_READERS[kind](path)
    elif suffix not in _TEXT_SUFFIXES and images.is_image(images.create_opener(path)):
        raise WorkbenchError(
            f"{path} is one image; a dataset is a directory, an archive, a list or an array file."
        )
    else:
        yield _read_text_file(path)
