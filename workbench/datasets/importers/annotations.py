"""Label files among the images: lists, Roboflow's COCO, Pascal VOC and YOLO exports, and XMP."""

import json
import logging
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from xml.etree import ElementTree

lazy import yaml

from workbench.datasets.directories import FileTree
from workbench.datasets.images import ImageHeader, read_bytes
from workbench.datasets.importers.list_files import MAX_LIST_BYTES, get_path_variants, parse_table
from workbench.datasets.importers.xmp_regions import read_regions
from workbench.datasets.label_inference.vocabulary import parse_partition, split_words
from workbench.datasets.listing import Box, Listing
from workbench.utils import progress
from workbench.utils.errors import WorkbenchError

_MAX_LIST_COUNT = 12
_MIN_COVERAGE = 0.5
_LIST_SUFFIXES = (".csv", ".tsv", ".txt", ".lst")
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
# The tables of `identify --csv` and `--scores` list images too, but hold predictions, not labels.
_RESULT_COLUMNS = ({"name", "score", "closest"}, {"claimed", "genuine", "score"})

_PARSE_ERRORS = (ValueError, LookupError, TypeError, ArithmeticError, SyntaxError, RecursionError)

_logger = logging.getLogger(__name__)

type Parts = tuple[str, ...]
type Columns = dict[str, str]
# The columns of each face of each image, by its box. None stands for the whole image.
type Annotations = dict[Parts, dict[Box | None, Columns]]
type Records = Iterator[tuple[Parts, Box | None, Columns]]


def _convert_corners(corners: Sequence[float], width: float, height: float) -> Box:
    left, top, right, bottom = corners
    return left / width, top / height, (right - left) / width, (bottom - top) / height


class _AnnotationReader:
    """Each `read_*` method yields (image, box, columns) for one label file."""

    def __init__(self, files: FileTree, images: Sequence[Parts]) -> None:
        self._files = files
        self._images = {"/".join(parts): parts for parts in images}
        self._by_name: dict[str, list[Parts]] = defaultdict(list)
        self._by_stem: dict[Parts, Parts] = {}
        for parts in images:
            self._by_name[parts[-1]].append(parts)
            self._by_stem[*parts[:-1], PurePosixPath(parts[-1]).stem] = parts
        self._class_names: dict[Parts, dict[int, str]] = {}
        self.column_numbers: dict[str, int] = {}
        self.notes: list[str] = []

    def _read_file(self, parts: Parts) -> bytes:
        return read_bytes(self._files[parts], MAX_LIST_BYTES)

    def _resolve(self, label_file: Parts, text: str) -> Parts | None:
        """Find an image relative to the label file, to the root, or by a unique file name."""
        for variant in get_path_variants(text):
            for base in ("/".join(label_file[:-1]), ""):
                if image := self._images.get(posixpath.normpath(posixpath.join(base, variant))):
                    return image
            if len(matches := self._by_name.get(variant, [])) == 1:
                return matches[0]
        return None

    def read_list(self, parts: Parts) -> Records:
        table = parse_table(self._read_file(parts), lambda text: self._resolve(parts, text))
        if any(table.column_numbers.keys() >= columns for columns in _RESULT_COLUMNS):
            return
        self.column_numbers |= table.column_numbers
        self.notes += table.get_notes("/".join(parts))
        partition = parse_partition(PurePosixPath(parts[-1]).stem)[0]
        is_identity_list = "identity" in split_words(parts[-1])  # As identity_CelebA.txt is.
        for image, columns in table.rows:
            if is_identity_list and list(columns) == ["column2"]:
                columns["identity"] = columns.pop("column2")
            box = None
            if columns.keys() >= {*_CORNERS, "width", "height"}:
                *corners, width, height = (
                    float(columns.pop(name)) for name in (*_CORNERS, "width", "height")
                )
                box = _convert_corners(corners, width, height)
            yield image, box, ({"partition": partition} if partition else {}) | columns

    def read_coco(self, parts: Parts) -> Records:
        document = json.loads(self._read_file(parts))
        names = {category["id"]: str(category["name"]) for category in document["categories"]}
        records = {record["id"]: record for record in document["images"]}
        for item in document["annotations"]:
            record = records[item["image_id"]]
            if image := self._resolve(parts, str(record["file_name"])):
                left, top, width, height = map(float, item["bbox"])
                corners = (left, top, left + width, top + height)
                box = _convert_corners(corners, record["width"], record["height"])
                yield image, box, {"class": names[item["category_id"]]}

    def read_voc(self, parts: Parts) -> Records:
        if not (image := self._by_stem.get((*parts[:-1], PurePosixPath(parts[-1]).stem))):
            return
        root = ElementTree.fromstring(self._read_file(parts))
        width, height = (float(root.findtext(f"size/{side}", "")) for side in ("width", "height"))
        for item in root.iterfind("object"):
            corners = [float(item.findtext(f"bndbox/{corner}", "")) for corner in _CORNERS]
            box = _convert_corners(corners, width, height)
            yield image, box, {"class": item.findtext("name", "").strip()}

    def read_yolo(self, parts: Parts) -> Records:
        directories = ("images" if part == "labels" else part for part in parts[:-1])
        if not (image := self._by_stem.get((*directories, PurePosixPath(parts[-1]).stem))):
            return
        names = self._get_class_names(parts)
        for line in self._read_file(parts).splitlines():
            if cells := line.split():
                x, y, width, height = map(float, cells[1:])
                box = (x - width / 2, y - height / 2, width, height)
                index = int(cells[0])
                yield image, box, {"class": names.get(index, str(index))}

    def _get_class_names(self, parts: Parts) -> dict[int, str]:
        candidates = ((*parts[:depth], "data.yaml") for depth in reversed(range(len(parts))))
        if not (file := next((file for file in candidates if file in self._files), None)):
            return {}
        if file not in self._class_names:
            try:
                names = yaml.load(self._read_file(file), yaml.BaseLoader)["names"]
            except yaml.YAMLError as error:
                raise WorkbenchError(str(error)) from error
            items = names.items() if isinstance(names, dict) else enumerate(names)
            self._class_names[file] = {int(i): name for i, name in items if isinstance(name, str)}
        return self._class_names[file]


def read_label_files(files: FileTree, images: Sequence[Parts], listing: Listing) -> Annotations:
    """Return what the label files among `files` say, if they cover at least half of `images`.

    `listing` then receives their column numbers and notes.
    """
    annotations: Annotations = defaultdict(dict)
    others = sorted(files.keys() - set(images), key=lambda parts: (len(parts), parts))
    if not others:
        return annotations
    reader, list_count = _AnnotationReader(files, images), 0
    for parts in others:
        progress.check_cancelled()
        suffix = PurePosixPath(parts[-1]).suffix.lower()
        if suffix == ".xml":
            read = reader.read_voc
        elif suffix == ".txt" and "labels" in parts[:-1]:
            read = reader.read_yolo
        elif suffix in (*_LIST_SUFFIXES, ".json") and list_count < _MAX_LIST_COUNT:
            read = reader.read_coco if suffix == ".json" else reader.read_list
            list_count += 1
        else:
            continue
        try:
            records = list(read(parts))
        except _PARSE_ERRORS as error:
            _logger.debug("%s is not a label file: %s", "/".join(parts), error)  # Such as a README.
            continue
        for image, box, columns in records:
            annotations[image][box] = columns | annotations[image].get(box, {})
    if len(annotations) < _MIN_COVERAGE * len(images):
        return {}
    listing.column_numbers, listing.notes = reader.column_numbers, reader.notes
    return annotations


def read_xmp(
    files: FileTree, headers: Mapping[Parts, ImageHeader], listing: Listing
) -> Annotations:
    """Return the tagged faces of the images of `headers`. `listing` receives a note on damage."""
    annotations: Annotations = {}
    sidecars = {
        "/".join(key).lower(): files[key] for key in files if key[-1].lower().endswith(".xmp")
    }
    for parts, header in headers.items():
        path = "/".join(parts).lower()
        # digiKam names a sidecar photo.jpg.xmp, and Lightroom photo.xmp.
        sidecar = sidecars.get(f"{path}.xmp") or sidecars.get(f"{path.rpartition('.')[0]}.xmp")
        try:
            packets = filter(None, (sidecar and read_bytes(sidecar, MAX_LIST_BYTES), header.xmp))
            regions = next(filter(None, (list(read_regions(own, header)) for own in packets)), [])
        except _PARSE_ERRORS as error:
            listing.notes[:] = [f"The XMP of {'/'.join(parts)!r} is damaged ({error})."]
            continue
        annotations[parts] = {box: {"person": name} for name, box in regions}
    return annotations
