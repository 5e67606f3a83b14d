"""From a directory, archive, list or array file to a dataset of aligned faces."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path

from workbench.datasets import images
from workbench.datasets.dataset import Dataset
from workbench.datasets.duplicates import compute_groups
from workbench.datasets.face_selection import (
    ComparatorFactory,
    FaceComparator,
    PhotoFaces,
    align_candidates,
    select_faces,
)
from workbench.datasets.importers.sources import open_listing
from workbench.datasets.label_inference import label_choice
from workbench.datasets.label_inference.evidence import LabelEvidence
from workbench.datasets.label_inference.hypotheses import LabelHypothesis
from workbench.datasets.listing import (
    PARTITIONS,
    Entry,
    ImportOptions,
    Listing,
    Skipped,
    check_image_count,
)
from workbench.datasets.metadata import create_metadata
from workbench.datasets.names import escape_undecodable, is_undecodable, normalize_name
from workbench.datasets.supplied import create_vector_face
from workbench.detection.aligner import AlignmentConfig, FaceAligner, estimate_alignment
from workbench.detection.cache import DetectionCache
from workbench.detection.detectors import Detection, get_fallback_notice
from workbench.detection.face import PORTRAIT_SIZE, Face
from workbench.utils import progress
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError
from workbench.utils.parallel import MAX_WORKERS, map_parallel

_ALIGNMENT_SAMPLE_COUNT = 15
_MIN_DECODED_SIDE = 960
_MAX_SMALL_CROP_SIDE = 256
_MIN_GROUP_PHOTO_SHARE = 0.6
_ROBOFLOW_FILE = re.compile(r"([^/]+)\.rf\.\w+\.\w+$")  # Augmented copies share the first part.


class _ImageReader:
    """Reads the faces of a listing's entries, each at most once."""

    def __init__(self, listing: Listing, path: Path, finder: str) -> None:
        self._entries = listing.entries
        self._has_images = listing.has_images
        self._path = path
        self._finder = finder
        self._results: dict[int, PhotoFaces | Skipped] = {}

    def _decode_sample(self) -> Iterator[Array]:
        for entry in self._entries[:: max(1, len(self._entries) // _ALIGNMENT_SAMPLE_COUNT)]:
            progress.report_progress("Looking at the images")
            with suppress(WorkbenchError):  # Reported when the whole dataset is read.
                yield images.decode_image(images.read_bytes(entry.opener), _MIN_DECODED_SIDE)

    @cached_property
    def aligner(self) -> FaceAligner:
        if not self._has_images:
            return FaceAligner(AlignmentConfig("none", PORTRAIT_SIZE))
        return FaceAligner(estimate_alignment(self._decode_sample(), self._finder))

    @cached_property
    def _detection_cache(self) -> DetectionCache:
        return DetectionCache(self._path, self.aligner.config.finder)

    def _detect_faces(self, content: bytes, image: Array, is_annotated: bool) -> list[Detection]:
        if self._finder == "none":
            return [Detection((0, 0, image.shape[1], image.shape[0]))]
        if self.aligner.config.is_precropped:
            return self.aligner.detect_faces(image, assume_crop=True)
        key = self._detection_cache.compute_key(content) + "+" * is_annotated
        if (detections := self._detection_cache.get(key)) is None:
            detections = self.aligner.detect_faces(image, small_faces=is_annotated)
            self._detection_cache.put(key, detections)
        return detections

    def _read_entry(self, entry: Entry) -> PhotoFaces:
        if entry.original is not None and not self._has_images:
            return PhotoFaces([create_vector_face(entry.original)], entry.original)
        content = images.read_bytes(entry.opener)
        # An annotated face can be a small part of a large photo.
        image = images.decode_image(content, None if entry.box else _MIN_DECODED_SIDE)
        detections = self._detect_faces(content, image, bool(entry.box))
        is_array = entry.original is not None  # A benchmark is kept whole, at any resolution.
        photo = align_candidates(self.aligner, image, detections, entry.box, is_array)
        if entry.original is None or self._finder in ("yunet", "haar"):
            return photo
        return replace(
            photo, candidates=[f.with_original(entry.original) for f in photo.candidates]
        )

    def read_row(self, row: int) -> PhotoFaces | Skipped:
        if row not in self._results:
            entry = self._entries[row]
            try:
                self._results[row] = self._read_entry(entry)
            except WorkbenchError as error:
                self._results[row] = Skipped(escape_undecodable(entry.path), str(error))
        return self._results[row]

    def remove_other_regions(self, names: dict[int, str]) -> dict[int, str]:
        """Keep one row of each annotated image whose path names the person, and drop its box."""
        rows = {self._entries[row].source: row for row in names if self._entries[row].box}
        kept = {
            row: name
            for row, name in names.items()
            if rows.get(self._entries[row].source, row) == row
        }
        for row in rows.values():
            self._entries[row] = replace(self._entries[row], box=None, columns={})
            self._results.pop(row, None)
        return kept

    def read_central_face(self, row: int) -> Face | None:
        progress.report_progress("Working out who the people are")
        result = self._has_images and self.read_row(row)
        return result.candidates[0] if isinstance(result, PhotoFaces) else None

    def read_rows(self, rows: Sequence[int]) -> list[PhotoFaces | Skipped]:
        crop_size, detection_cache = self.aligner.config.crop_size, self._detection_cache
        # Small crops are all interpreter overhead, which threads only increase.
        is_small = crop_size and max(crop_size) <= _MAX_SMALL_CROP_SIDE
        workers = 1 if is_small else MAX_WORKERS
        results = list(map_parallel(self.read_row, rows, "Reading images", workers))
        detection_cache.save()
        return results


def read_listing(
    path: Path,
    listing: Listing,
    finder: str,
    options: ImportOptions,
    create_comparator: ComparatorFactory,
    on_counts: Callable[[int, int], object] | None = None,
) -> Dataset:
    """Choose the labels of `listing`, and read its faces.

    `on_counts` gets the image count and the person count before any image is read, and may raise
    to refuse the source. Raises `AmbiguousLabelsError` if the source does not settle who the
    people are, and `WorkbenchError` if it holds no usable image.
    """
    hypotheses = label_choice.create_hypotheses(listing, options)
    chosen = hypotheses[0]
    if on_counts and listing.has_images:
        on_counts(int((chosen.codes >= 0).sum()), chosen.person_count)
    reader = _ImageReader(listing, path, finder)
    evidence = LabelEvidence(reader.read_central_face, create_comparator(reader.aligner.config))
    if not options:
        chosen = label_choice.choose_hypothesis(str(path), listing, hypotheses, evidence)
    dataset, is_unlabeled = _create_dataset(path, listing, chosen, reader, evidence.comparator)
    if is_unlabeled and not options:
        reason = "most images are group photos in which no one face recurs"
        raise label_choice.create_ambiguity_error(str(path), reason, hypotheses, evidence)
    if finder == "auto" and dataset.alignment.finder == "haar":
        dataset = replace(dataset, notes=(get_fallback_notice(), *dataset.notes))
    return replace(dataset, import_options=options)


def _get_burst(entry: Entry, name: str) -> str:
    """Return the identifier that the frames of a capture, or augmented copies, share."""
    if match := images.BURST_FILE.search(entry.source):
        return match[1]
    match = _ROBOFLOW_FILE.search(entry.source)
    return escape_undecodable(f"{match[1]}/{name}") if match else ""


def _read_names(
    path: Path, listing: Listing, hypothesis: LabelHypothesis, labels: Sequence[str]
) -> tuple[dict[int, str], list[Skipped]]:
    """Return the normalized name of each labelled row, and the other rows as skipped."""
    names, skipped = {}, []
    missing = "not in a person's directory" if hypothesis.kind == "directory" else "it has no label"
    for row, (entry, label) in enumerate(zip(listing.entries, labels, strict=True)):
        if is_undecodable(label):
            raise WorkbenchError(
                escape_undecodable(
                    f"The name '{label}' in {path} is not UTF-8, so its letters are unknown; "
                    "rename it, or create the archive again with UTF-8 names."
                )
            )
        try:
            names[row] = normalize_name(label)
        except WorkbenchError as error:
            reason = str(error) if label.strip() else missing
            skipped.append(Skipped(escape_undecodable(entry.path), reason))
    return names, skipped


def _create_dataset(
    path: Path,
    listing: Listing,
    hypothesis: LabelHypothesis,
    reader: _ImageReader,
    comparator: FaceComparator,
) -> tuple[Dataset, bool]:
    """Return the dataset, and whether it seems to be unlabelled group photos."""
    sources = [entry.source for entry in listing.entries]
    labels, notes = label_choice.merge_spellings(hypothesis.labels, sources)
    names, skipped = _read_names(path, listing, hypothesis, labels)
    if hypothesis.kind != "column":
        names = reader.remove_other_regions(names)
    photos: dict[str, dict[int, PhotoFaces]] = defaultdict(dict)
    failures = []
    for row, result in zip(names, reader.read_rows(list(names)), strict=True):
        if isinstance(result, Skipped):
            failures.append(result)
        else:
            photos[names[row]][row] = result
    if not photos:
        first = (failures or skipped)[0]
        raise WorkbenchError(
            f"No image in {path} could be used ({Path(first.path).name}: {first.reason})."
        )
    metadata = create_metadata(listing, hypothesis)
    faces, unresolved_count = {}, 0
    for name, own in progress.iterate_with_progress(photos.items(), "Choosing faces", len(photos)):
        selections = select_faces(list(own.values()), comparator)
        for (row, photo), (face, is_known) in zip(own.items(), selections, strict=True):
            entry = listing.entries[row]
            faces[row] = replace(
                face,
                source=escape_undecodable(entry.source),
                burst=_get_burst(entry, name),
                metadata=metadata[row],
            )
            unresolved_count += photo.is_group and not is_known
    ranks = {partition: rank for rank, partition in enumerate(PARTITIONS)}
    rows = sorted(faces)
    if listing.kind == "files":  # Alphabetical order would put test/ before train/.
        rows.sort(key=lambda row: ranks.get(metadata[row].get("partition", ""), 0))
    ordered_faces = tuple(faces[row] for row in rows)
    thumbnails = [photos[names[row]][row].thumbnail for row in rows]
    layout = f"People read from {hypothesis.title}"
    if hypothesis.kind == "single":
        layout = f"One person, named after the directory {names[rows[0]]}"
    dataset = Dataset(
        ordered_faces,
        tuple(names[row] for row in rows),
        compute_groups(ordered_faces, photo_thumbnails=thumbnails),
        reader.aligner.config,
        escape_undecodable(path.resolve().name),
        path,
        layout=escape_undecodable(layout),
        skipped=(*listing.skipped, *skipped, *failures),
        notes=(*listing.notes, *notes),
    )
    return dataset, unresolved_count > max(1, _MIN_GROUP_PHOTO_SHARE * len(rows))


def preview_labels(path: Path, finder: str = "auto") -> list[label_choice.LabelCandidate]:
    """Return the ways to label a source, with a few faces each."""
    with open_listing(path) as listing:
        get_face = _ImageReader(listing, path, finder).read_central_face
        hypotheses = label_choice.create_hypotheses(listing)
        return [label_choice.create_candidate(each, get_face) for each in hypotheses]


def realign_dataset(dataset: Dataset, aligner: FaceAligner) -> Dataset:
    """Align the faces as `aligner` would from photos; one with no detection stays as it is."""
    faces = tuple(map_parallel(aligner.realign_face, dataset.faces, "Aligning faces"))
    return replace(dataset, faces=faces, alignment=aligner.config)


def load_person_faces(
    person_images: Iterable[images.ImageInput],
    comparator: FaceComparator,
    reference_faces: Sequence[Face] = (),
) -> tuple[list[Face], list[Skipped]]:
    """Return one person's face from each image, and the images that were left out.

    In a group photo the face that matches `reference_faces` or the other images is taken and
    flagged. A group photo in which no face is known to be the person's is left out.
    """
    items, aligner = list(person_images), FaceAligner(comparator.alignment)
    check_image_count(len(items))

    def read_photo(image: images.ImageInput) -> PhotoFaces | str:
        try:
            pixels = images.read_image(image, _MIN_DECODED_SIDE)
            return align_candidates(aligner, pixels, aligner.detect_faces(pixels))
        except WorkbenchError as error:
            return str(error.__cause__ or error)

    results = list(map_parallel(read_photo, items, "Reading images"))
    photos = [result for result in results if isinstance(result, PhotoFaces)]
    selections = iter(select_faces(photos, comparator, reference_faces))
    faces, skipped = [], []
    for number, (image, result) in enumerate(zip(items, results, strict=True), 1):
        path = escape_undecodable(str(image)) if isinstance(image, str | PathLike) else ""
        if isinstance(result, PhotoFaces):
            face, is_known = next(selections)
            if is_known:
                burst = images.BURST_FILE.search(path)
                faces.append(replace(face, source=Path(path).name, burst=burst[1] if burst else ""))
                continue
            result = f"a group photo of {result.face_count} faces, none clearly this person's"
        skipped.append(Skipped(path or f"image {number}", result))
    return faces, skipped
