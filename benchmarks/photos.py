"""From photos to names, beside OpenCV's own loop with the same two networks."""

import cv2
import numpy as np

from benchmarks.inputs import SCRATCH_DIRECTORY, SHARED_DIRECTORY
from benchmarks.measure import RATIO_HEADING, create_ratio_row, measure_interleaved
from workbench import Recognizer, load_dataset
from workbench.app.identification import identify_files
from workbench.detection.detectors import YUNET_FILE, compute_iou
from workbench.features.embedding import get_embedding_extractor
from workbench.utils.arrays import normalize_rows

PHOTO_SIZE = (640, 480)
OPENCV_THRESHOLD = 0.363
ENROLLED_PER_PERSON = 5


class OpenCVLoop:
    """`FaceDetectorYN` at full size and `FaceRecognizerSF`, with their default settings."""

    def __init__(self, enrollment_paths):
        extractor = get_embedding_extractor()
        self._is_sface = extractor.name == "SFace"
        self._detector = cv2.FaceDetectorYN.create(str(YUNET_FILE.get_path()), "", PHOTO_SIZE)
        self._recognizer = cv2.FaceRecognizerSF.create(str(extractor.path), "")
        enrolled = [(p.parent.name, f[1]) for p in enrollment_paths for f in self._embed(p)[:1]]
        self._names, gallery = zip(*enrolled, strict=True)
        self._gallery = np.array(gallery)

    def _embed(self, path):
        image, faces = path if isinstance(path, np.ndarray) else cv2.imread(str(path)), []
        rows = self._detector.detect(image)[1]
        for row in () if rows is None else rows:
            crop = self._recognizer.alignCrop(image, row)
            if not self._is_sface:
                crop = (crop.astype(np.float32) - 127.5) / 127.5
            faces.append((row[:4], normalize_rows(self._recognizer.feature(crop))[0]))
        return faces

    def identify(self, path):
        """Return the box and the name, or None, of each face. `path` can be a BGR array too."""
        scored = [(box, self._gallery @ vector) for box, vector in self._embed(path)]
        return [
            (box, self._names[scores.argmax()] if scores.max() > OPENCV_THRESHOLD else None)
            for box, scores in scored
        ]


def write_group_photos(count):
    """Write collages of four LFW photos, whose faces are about 30 to 90 pixels wide."""
    rng, paths = np.random.default_rng(0), []
    sources = rng.permutation(sorted((SHARED_DIRECTORY / "data/lfw").glob("*/*.jpg")))
    for index in range(count):
        canvas = np.full((*PHOTO_SIZE[::-1], 3), 90, np.uint8)
        for cell, source in enumerate(sources[4 * index : 4 * index + 4]):
            side, top, left = int(rng.integers(80, 240)), cell // 2 * 240, cell % 2 * 320
            tile = cv2.resize(cv2.imread(str(source)), (side, side), interpolation=cv2.INTER_AREA)
            canvas[top : top + side, left : left + side] = tile
        paths.append(SCRATCH_DIRECTORY / f"group-{index}.jpg")
        cv2.imwrite(str(paths[-1]), canvas)
    return paths


def count_agreement(title, recognizer, loop, paths, true_names=None):
    own = [[(face.box, face.name) for face in recognizer.identify(path)] for path in paths]
    peer = list(map(loop.identify, paths))
    missed_count = sum(
        all(compute_iou(box, other) < 0.4 for other, _ in own_faces)
        for own_faces, peer_faces in zip(own, peer, strict=True)
        for box, _ in peer_faces
    )

    def count_correct(results):
        pairs = zip(results, true_names, strict=True)
        return sum(any(name == expected for _, name in faces) for faces, expected in pairs)

    named = f"{count_correct(own)} / {count_correct(peer)}" if true_names else ""
    return title, f"{sum(map(len, own))} / {sum(map(len, peer))}", missed_count, named


def run(probe_count=100, rounds=3):
    directory = SHARED_DIRECTORY / "data/gt"
    photos = [sorted(person.glob("*.jpg")) for person in sorted(directory.iterdir())]
    enrolled = [path for paths in photos for path in paths[:ENROLLED_PER_PERSON]]
    probes = [path for paths in photos for path in paths[ENROLLED_PER_PERSON::2]][:probe_count]
    list_path = SCRATCH_DIRECTORY / "enrolled.csv"
    list_path.write_text("".join(f"{path};{path.parent.name}\n" for path in enrolled), "utf-8")
    recognizer, loop = Recognizer(load_dataset(list_path)), OpenCVLoop(enrolled)
    groups = write_group_photos(probe_count // 4)
    portraits_title = f"{len(probes)} Georgia Tech photos, 640×480"
    groups_title = f"{len(groups)} collages of four LFW photos, 640×480"

    yield RATIO_HEADING
    for title, paths in ((portraits_title, probes), (groups_title, groups)):
        seconds = measure_interleaved(
            lambda paths=paths: list(identify_files(recognizer, paths)),
            lambda paths=paths: list(map(loop.identify, paths)),
            rounds=rounds,
        )
        yield create_ratio_row(f"{title}, to names", *seconds)
    singles = probes[::5]
    seconds = measure_interleaved(
        lambda: list(map(recognizer.identify, singles)),
        lambda: list(map(loop.identify, singles)),
        rounds=rounds,
    )
    yield create_ratio_row("One photo, from Python", *np.divide(seconds, len(singles)))

    yield ()
    network = get_embedding_extractor().name
    yield (
        "Photos",
        "Faces found, workbench / OpenCV",
        "OpenCV's faces that the workbench missed",
        f"Named correctly ({network}), workbench / OpenCV",
    )
    names = [path.parent.name for path in probes]
    yield count_agreement(portraits_title, recognizer, loop, probes, names)
    yield count_agreement(groups_title, recognizer, loop, groups)
