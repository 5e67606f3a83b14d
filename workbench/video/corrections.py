"""Checks around a name that the user gives: whom it contradicts, and what a mistake enrolled."""

from collections import defaultdict
from collections.abc import Sequence

from workbench.datasets.dataset import Dataset
from workbench.features.cache import FeatureCache
from workbench.recognition.open_set.similarity import get_similarity_model
from workbench.recognition.recognizer import Recognizer
from workbench.video.appearances import Appearance
from workbench.video.samples import FaceSample, compute_link_margins, identify_samples


def find_conflicting_name(
    recognizer: Recognizer,
    samples: Sequence[FaceSample],
    name: str,
    cache: FeatureCache | None = None,
) -> str | None:
    """Return the enrolled person other than `name` whom `samples` match, if any."""
    recognized_name = identify_samples(recognizer, samples, cache).name if samples else None
    return None if recognized_name == name else recognized_name


def find_mistaken_rows(
    dataset: Dataset, appearances: Sequence[Appearance], cache: FeatureCache | None = None
) -> list[int]:
    """Return the rows to take back, given that the name of `appearances` is wrong.

    These are the faces enrolled from `appearances`, and each later burst under that name that
    matches this face but not the person's first image or burst, which defines who they are.
    """
    digests = {digest for each in appearances for digest in each.enrolled_digests}
    rows = {row for row, face in enumerate(dataset.faces) if face.digest in digests}
    faces = [each.samples[0].face for each in appearances if each.samples]
    name = appearances[-1].name if appearances else None
    if not faces or name is None or name not in dataset.people:
        return sorted(rows)
    rows_by_group = defaultdict(list)
    for row in dataset.get_rows(name):
        rows_by_group[dataset.groups[row]].append(row)
    first_rows, *later_groups = rows_by_group.values()
    model = get_similarity_model(config=dataset.alignment)
    first_faces = [dataset.faces[row] for row in first_rows]
    references = [model.embed_faces(each, cache).mean(axis=0) for each in (faces, first_faces)]
    for group_rows in later_groups:
        if dataset.faces[group_rows[0]].burst:
            burst = model.embed_faces([dataset.faces[row] for row in group_rows], cache)
            to_face, to_person = compute_link_margins(model, references, burst.mean(axis=0))
            if to_face > 0 > to_person:
                rows.update(group_rows)
    return sorted(rows)
