"""Recognizing a source's format, and advice for the formats that are not read."""

from collections import Counter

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
    ("a single NumPy array, without labels", _SAVE_AS_NPZ, ".npy", (b"\x93NUMPY",)),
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
    ("a raw or layered image", _CONVERT, ".cr2 .cr3 .nef .arw .raf .psd .jxl .svg .dcm", ()),
    ("a neural network", "choose it with --embedding-model", ".onnx", ()),
    (
        "a JSON, XML or YAML file",
        "if it labels images, open the directory that holds them; a recipe goes after --recipe",
        ".json .jsonl .xml .yaml .yml",
        (),
    ),
)
_COMPRESSION_SIGNATURES = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
_CONTAINER_SUFFIXES = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".mat", ".npz", ".csv", ".fwm")


def describe_unsupported(suffix: str, header: bytes = b"") -> tuple[str, str] | None:
    """Return the name of a known format that is not read, and what to do with it."""
    for name, advice, suffixes, signatures in _UNSUPPORTED:
        if suffix in suffixes.split() or header.startswith(signatures):
            return name, advice
    return None


def detect_format(suffix: str, header: bytes) -> str:
    """Return "npz", "zip", "tar", "mat" or "list" from a file's suffix and first 512 bytes."""
    is_zip = header.startswith((b"PK\x03\x04", b"PK\x05\x06"))
    if header.startswith(b"MATLAB"):
        return "mat"
    if header.startswith(_COMPRESSION_SIGNATURES) or header[257:262] == b"ustar":
        return "tar"
    if is_zip:
        return "npz" if suffix == ".npz" else "zip"
    formats = {".zip": "zip", ".npz": "npz", ".mat": "mat", ".tar": "tar", ".tgz": "tar"}
    return formats.get(suffix, "list")


def describe_contents(suffix_counts: Counter[str]) -> str:
    """Return advice for a directory or archive that holds no images."""
    for suffix, _ in suffix_counts.most_common():
        if suffix in _CONTAINER_SUFFIXES:
            return f"it holds a {suffix} file: open that file itself, unpacked."
        if found := describe_unsupported(suffix):
            return f"it holds {found[0]} ({suffix}): {found[1]}."
    return "put each person's images in a directory named after them."
