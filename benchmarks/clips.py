"""Accuracy on real clips: lookalikes, people who walk up to a camera, and printed photos."""

import csv
import itertools
import os
from unittest.mock import patch

from benchmarks.inputs import SHARED_DIRECTORY, hide_embedding_network
from workbench import Recognizer
from workbench.datasets.dataset import create_empty_dataset
from workbench.recognition.open_set.similarity import get_similarity_model
from workbench.video.analysis import find_appearances, read_frames
from workbench.video.appearances import AppearanceLog
from workbench.video.pipeline import VideoPipeline, create_aligner, create_tracker
from workbench.video.samples import create_burst
from workbench.video.sources import VideoFile

DATA_DIRECTORY = SHARED_DIRECTORY / "data"
ENROLLMENTS = ("a click", "one frame")
POSITIONS = {"alone": 0, "left": 0, "middle": 1, "right": -1}


def track_video(path):
    """Return the unnamed appearances in a video, with their samples."""
    pipeline = VideoPipeline(create_tracker(), AppearanceLog(), VideoFile(path))
    for frame in read_frames(pipeline.source):
        pipeline.process_frame(frame)
    pipeline.finish_tracks()
    return pipeline.log.get_appearances()


def get_largest(appearances):
    return max(appearances, key=lambda appearance: appearance.box[2])


def enroll_people(appearances_by_name, enrollment):
    """Enrol all the samples of each appearance, as a click does, or only the best frame."""
    dataset = create_empty_dataset(create_aligner().config)
    for name, appearance in appearances_by_name.items():
        faces = create_burst(appearance.samples, name)[: 1 if enrollment == "one frame" else None]
        dataset = dataset.add_faces(faces, [name] * len(faces))
    return Recognizer(dataset)


def format_share(outcomes):
    return f"{sum(outcomes)} of {len(outcomes)}"


def measure_lookalikes(enrollment):
    """Enrol each person alone from their first clip, and identify every other clip."""
    clips, own, others, single = sorted(DATA_DIRECTORY.glob("video/*/*")), [], [], []
    for directory, (first_clip, *_) in itertools.groupby(clips, lambda path: path.parent):
        appearance = get_largest(track_video(first_clip))
        recognizer = enroll_people({directory.name: appearance}, enrollment)
        for clip in clips:
            if clip != first_clip:
                names = [each.name for each in find_appearances(recognizer, VideoFile(clip))]
                (own if clip.parent == directory else others).append(any(names))
                single.append(len(names) == 1)
    return get_similarity_model().title, enrollment, *map(format_share, (own, others, single))


def label_walkers(appearances, clip):
    """Return the appearance of each person, by the time and position in `appearances.csv`."""
    labeled = {}
    for row in csv.DictReader((DATA_DIRECTORY / "walking/appearances.csv").read_text().split()):
        middle = (float(row["start"]) + float(row["end"])) / 2
        in_view = sorted((a for a in appearances if a.start < middle < a.end), key=lambda a: a.box)
        if row["clip"] == clip:
            labeled[row["person"]] = in_view[POSITIONS[row["position"]]]
    return labeled


def measure_walking(enrolled_clip, probe_clip, enrollment):
    directory = DATA_DIRECTORY / "walking"
    people = label_walkers(track_video(directory / enrolled_clip), enrolled_clip)
    found = find_appearances(enroll_people(people, enrollment), VideoFile(directory / probe_clip))
    outcomes = [each.name == name for name, each in label_walkers(found, probe_clip).items()]
    wrong_count = sum(each.name is not None for each in found) - sum(outcomes)
    return probe_clip, enrollment, format_share(outcomes), wrong_count, len(found)


def measure_liveness(pattern):
    """Count the verdicts on the main face of a print's clip, and on every face of any other."""
    verdicts = []
    for path in sorted(DATA_DIRECTORY.glob(pattern)):
        appearances = track_video(path)
        judged = [get_largest(appearances)] if "print" in pattern else appearances
        verdicts += [each.is_live for each in judged]
    return pattern.partition("/*")[0], *map(verdicts.count, (True, False, None))


def run():
    yield "Features", "Enrolled by", "Own clips named", "Others' clips named", "One appearance"
    yield from map(measure_lookalikes, ENROLLMENTS)
    with patch.dict(os.environ):
        hide_embedding_network()
        yield measure_lookalikes(ENROLLMENTS[0])
    yield ()
    yield "Clip", "Enrolled from the other by", "Named", "Wrong names", "Appearances"
    for clips in itertools.permutations(("pause.mp4", "walk.mp4")):
        yield from (measure_walking(*clips, enrollment) for enrollment in ENROLLMENTS)
    yield ()
    yield "Footage", "Judged live", "Possible photo", "Not judged"
    patterns = "nuaa/print/*/*", "nuaa/live/*/*", "walking/*.mp4", "video/*/*"
    yield from map(measure_liveness, patterns)
