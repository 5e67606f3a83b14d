"""Open-set identification: some people are enrolled, and everyone else is a stranger.

Each cell is the per cent of genuine images named rightly, and of strangers' images named at all.
The peer's best threshold is the lowest that names 1% of that row's strangers, found with hindsight.
"""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from benchmarks.inputs import SCRATCH_DIRECTORY, SHARED_DIRECTORY, TITLES, load_database
from scripts.sface_background import align_central_face, compute_centroids
from testkit import open_set
from workbench import load_dataset
from workbench.features.cache import FeatureCache
from workbench.recognition.open_set.similarity import get_gabor_model, get_similarity_model
from workbench.utils.parallel import map_parallel

DATA_DIRECTORY = SHARED_DIRECTORY / "data"
PEER_HEADINGS = f"Nearest neighbour at {open_set.PEER_THRESHOLD}", "At its best threshold"


@cache
def load_lfw():
    """Return LFW's people with ten photos."""
    directory = SCRATCH_DIRECTORY / "lfw-ten"
    return load_dataset(open_set.link_people(DATA_DIRECTORY / "lfw", directory, 10))


def format_rates(all_scores, threshold=0):
    genuine, strangers = open_set.compute_named_rates(all_scores, threshold)
    return f"{strangers:.2f}" if np.isnan(genuine) else f"{genuine:.1f} / {strangers:.2f}"


def format_peer_cells(all_scores):
    best = np.quantile(all_scores[1], 0.99)
    cells = format_rates(all_scores, open_set.PEER_THRESHOLD), format_rates(all_scores, best)
    return cells[0], f"{cells[1]} at {best:.2f}"


def measure_database(title, dataset, cases, bursts=False):
    feature_cache, arrays = FeatureCache(), (dataset.labels, dataset.groups)
    vectors = get_similarity_model().embed_faces(dataset.faces, feature_cache)
    gabor = get_gabor_model(dataset.alignment)
    gabor_vectors = gabor.embed_faces(dataset.faces, feature_cache)
    scorers = (
        partial(open_set.score_with_recognizer, dataset, feature_cache),
        partial(open_set.score_with_peer, vectors, dataset.labels),
        partial(open_set.score_with_verifier, gabor, gabor_vectors, *arrays),
    )
    for person_count, image_count in cases:
        repeats = max(3, min(60, 400 // person_count, 40_000 // len(dataset)))
        ours, peer, without_network = (
            open_set.score_enrollments(each, *arrays, person_count, image_count, repeats, bursts)
            for each in scorers
        )
        cells = format_rates(ours), *format_peer_cells(peer), format_rates(without_network)
        yield title, f"{person_count} × {image_count}", *cells


def measure_groups():
    """Each half of FairFace is scored with a background that is built from the other half."""
    records = open_set.read_fairface_labels(DATA_DIRECTORY)
    paths = [DATA_DIRECTORY / record["file"] for record in records]
    faces = list(map_parallel(align_central_face, paths, "Finding faces"))
    records = [record for record, face in zip(records, faces, strict=True) if face]
    similarity = get_similarity_model()
    vectors = similarity.embed_faces(list(filter(None, faces)))
    backgrounds = [
        replace(similarity.background, centroids=compute_centroids(vectors[start::2]).astype("f4"))
        for start in (1, 0)
    ]
    for field in ("race", "gender", "age"):
        values = np.array([record[field] for record in records])
        for value in np.unique(values):
            ours, peer = [], []
            for start, background in enumerate(backgrounds):
                members = vectors[start::2][values[start::2] == value]
                rows, model = np.arange(len(members)), replace(similarity, background=background)
                for results, score_rows in (
                    (ours, partial(open_set.score_with_verifier, model, members, rows, rows)),
                    (peer, partial(open_set.score_with_peer, members, rows)),
                ):
                    count = min(20, len(rows) // 2)
                    scores = open_set.score_enrollments(score_rows, rows, rows, count, 1, 50)
                    results.append(scores[1])
            peer_scores = np.concatenate(peer)
            yield (
                f"{field}: {value}",
                format_rates(([], np.concatenate(ours))),
                format_rates(([], peer_scores), open_set.PEER_THRESHOLD),
                f"{np.quantile(peer_scores, 0.99):.2f}",
            )


def run():
    yield "Database", "People × images", "Default", *PEER_HEADINGS, "No network"
    lfw = open_set.select_held_out_half(load_database("lfw"))
    yield from measure_database("LFW", lfw, [(20, 1), (20, 5), (200, 2)])
    for name in ("gt", "yaleb"):
        dataset = open_set.select_held_out_half(load_database(name))
        yield from measure_database(TITLES[name], dataset, [(5, 1), (5, 5)])
    for title, name in (("NUAA, other days", "nuaa/live"), ("Lookalikes, other clips", "video")):
        dataset = open_set.load_clip_frames(DATA_DIRECTORY / name, 12)
        yield from measure_database(title, dataset, [(3, 1), (3, 12)], bursts=True)
    yield ()
    yield "FairFace group, 20 × 1", "Default", PEER_HEADINGS[0], "Its best threshold"
    yield from measure_groups()
