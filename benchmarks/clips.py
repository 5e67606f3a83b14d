"""Accuracy on real clips: each person is enrolled alone from their first clip."""

import os
from unittest.mock import patch

from benchmarks.inputs import SHARED_DIRECTORY
from workbench import Recognizer
from workbench.datasets.dataset import create_empty_dataset
from workbench.features.embedding import EMBEDDING_MODEL_VARIABLE
from workbench.recognition.open_set.similarity import get_similarity_model
from workbench.utils.parallel import map_parallel
from workbench.video.analysis import find_appearances, find_best_samples
from workbench.video.pipeline import create_aligner
from workbench.video.sources import VideoFile


def score_clips(enrollment_clip, clips):
    """Return (is genuine, is named, appearance count) for each of the other `clips`."""
    aligner, person = create_aligner(), enrollment_clip.parent.name
    faces = find_best_samples(VideoFile(enrollment_clip), aligner)
    dataset = create_empty_dataset(aligner.config).add_faces(faces, [person] * len(faces))
    recognizer, results = Recognizer(dataset), []
    for clip in clips:
        if clip != enrollment_clip:
            names = [each.name for each in find_appearances(recognizer, VideoFile(clip))]
            results.append((clip.parent.name == person, any(names), len(names)))
    return results


def measure_clips(clip_index):
    people = [
        sorted(path.iterdir()) for path in sorted((SHARED_DIRECTORY / "data/video").glob("*/"))
    ]
    clips = [clip for own_clips in people for clip in own_clips]
    batches = map_parallel(lambda own: score_clips(own[clip_index], clips), people, "Scoring")
    results = [result for batch in batches for result in batch]
    columns = (
        [is_named for is_genuine, is_named, _ in results if is_genuine],
        [is_named for is_genuine, is_named, _ in results if not is_genuine],
        [count == 1 for _, _, count in results],
    )
    return get_similarity_model().title, *(f"{sum(each)} of {len(each)}" for each in columns)


def run(clip_index=0):
    yield "Features", "Own clips named", "Others' clips named", "Clips with one appearance"
    yield measure_clips(clip_index)
    with patch.dict(os.environ, {EMBEDDING_MODEL_VARIABLE: "", "HF_HUB_OFFLINE": "1"}):
        yield measure_clips(clip_index)
