"""The recognizer: the immutable result of training, which names the faces in images."""

import copy
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any

import numpy as np

from workbench.datasets.dataset import Dataset
from workbench.datasets.images import ImageInput, read_image
from workbench.datasets.names import normalize_name
from workbench.detection.aligner import FaceAligner
from workbench.detection.detectors import MIN_FACE_SIZE, Box, Detection
from workbench.detection.face import Face
from workbench.features.cache import FeatureCache
from workbench.recognition.arguments import check_name, check_path
from workbench.recognition.curation.editing import expand_images, load_new_faces
from workbench.recognition.loading import get_stored_recipe, load_source
from workbench.recognition.open_set.decision import OpenSetVerifier
from workbench.recognition.pipeline import Pipeline, fit_pipeline, restore_pipeline
from workbench.recognition.recipe import Recipe, check_recipe
from workbench.recognition.saving import Provenance, add_workspace
from workbench.recognition.training.fitted_model import FittedModel
from workbench.storage.contents import FittedState, ModelContents
from workbench.storage.model_file import read_model
from workbench.utils.arrays import Array

MATCH_COUNT = 3


@dataclass(frozen=True, eq=False)
class MatchScores:
    """One face's scores.

    Attributes
    ----------
    ranking : ndarray of shape (n_people,)
        The method's scores; higher is closer. With no fitted method, the verifier's.
    scores : ndarray of shape (n_people,)
        The verifier's scores, to be compared with `Recognizer.threshold`.
    """

    ranking: Array
    scores: Array


@dataclass(frozen=True, eq=False)
class Identification:
    """One face in an image.

    Attributes
    ----------
    name : str or None
        The person, or None for a stranger.
    score : float
        The first match's score. A `name` needs more than `Recognizer.threshold`.
    matches : tuple of (str, float)
        The method's three best people, in its order, each with the verifier's score.
    box : tuple of int
        Left, top, width and height in pixels.
    face : Face
        The aligned face.
    suggestion : str or None
        For a face without a `name`, the first match if it is close to passing.
    """

    name: str | None
    score: float
    matches: tuple[tuple[str, float], ...]
    box: tuple[int, ...]
    face: Face = field(repr=False)
    suggestion: str | None = None

    @property
    def is_too_small(self) -> bool:
        """Whether the face was detected with too few pixels to be named or enrolled."""
        width = min(self.box[2:], default=MIN_FACE_SIZE)
        return width < MIN_FACE_SIZE and self.face.landmarks is not None


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Recognizer:
    """A recipe trained on a whole dataset. It is immutable, picklable and thread-safe.

    Parameters
    ----------
    dataset : Dataset or path
        The labelled faces, or anything that `load_dataset` opens.
    recipe : Recipe, optional
        The default is the stored recipe if `dataset` is the path of a model, else `Recipe()`.
    cache : FeatureCache, optional
        Supplies and keeps the features that training computes.
    previous : Recognizer, optional
        A recognizer whose stored features are reused for the faces that both have.

    Attributes
    ----------
    dataset : Dataset
        The enrolled faces.
    people : tuple of str
        The enrolled names, in the order of every array of scores.

    Raises
    ------
    WorkbenchError
        If the dataset cannot be loaded, or the recipe cannot be trained on it.
    """

    dataset: Dataset
    people: tuple[str, ...]
    _pipeline: Pipeline
    _provenance: Provenance

    def __init__(
        self,
        dataset: Dataset | str | PathLike[str],
        recipe: Recipe | None = None,
        *,
        cache: FeatureCache | None = None,
        previous: Recognizer | None = None,
    ) -> None:
        cache, stored_recipe = cache or FeatureCache(), None
        initial_recipe = Recipe() if recipe is None else check_recipe(recipe)
        if not isinstance(dataset, Dataset):
            path, finder = check_path(dataset, "dataset"), initial_recipe.finder
            dataset, stored_recipe = load_source(
                path, finder, cache=cache, training_recipe=initial_recipe
            )
        recipe = recipe or stored_recipe or initial_recipe
        pipeline = fit_pipeline(
            dataset,
            recipe,
            cache,
            previous=previous._pipeline if previous else None,
            allow_fallback=recipe is stored_recipe
            or (previous is not None and recipe == previous.requested_recipe),
        )
        self._assign(dataset, pipeline, Provenance.from_dataset(dataset))

    def _assign(self, dataset: Dataset, pipeline: Pipeline, provenance: Provenance) -> Recognizer:
        vars(self).update(
            dataset=dataset,
            people=tuple(dataset.people),
            _pipeline=pipeline,
            _provenance=provenance,
        )
        return self

    def __repr__(self) -> str:
        return f"<Recognizer of {self.dataset.describe()}: {self.recipe.describe()}>"

    @property
    def recipe(self) -> Recipe:
        """The recipe in use, with concrete features."""
        return self._pipeline.recipe

    @property
    def requested_recipe(self) -> Recipe:
        """The recipe as it was given; its features can be "auto"."""
        return self._pipeline.requested_recipe

    @property
    def model(self) -> FittedModel | None:
        """The fitted method; None with one person, or if its plug-in is not loaded."""
        return self._pipeline.model

    @property
    def verifier(self) -> OpenSetVerifier:
        """The stage that accepts or rejects a match."""
        return self._pipeline.verifier

    @property
    def notices(self) -> tuple[str, ...]:
        """Sentences on any fallback for what the recipe or the model file asks for."""
        return self._pipeline.notices

    @property
    def aligner(self) -> FaceAligner:
        """Detects faces and aligns them as the enrolled ones are."""
        return FaceAligner(self.dataset.alignment)

    @property
    def threshold(self) -> float:
        """The score that a face must exceed to be named."""
        return self.verifier.threshold

    @classmethod
    def load(cls, path: str | PathLike[str], *, cache: FeatureCache | None = None) -> Recognizer:
        """Open a model file.

        Nothing is fitted and no face is read, unless the file has format 1, a plug-in method, or
        another embedding network than the current one; see `notices`.

        Raises
        ------
        WorkbenchError
            If `path` is missing, damaged or no model.
        """
        return cls.from_contents(read_model(check_path(path, "path")), cache)

    @classmethod
    def from_contents(
        cls, contents: ModelContents, cache: FeatureCache | None = None
    ) -> Recognizer:
        """Create the recognizer that a model file's `contents` describe."""
        pipeline = restore_pipeline(contents, get_stored_recipe(contents), cache or FeatureCache())
        contents = replace(contents, recipe=pipeline.requested_recipe.as_dict())
        provenance = Provenance().record_version(contents.dataset.origin, contents)
        return cls.__new__(cls)._assign(contents.dataset, pipeline, provenance)

    def to_contents(self) -> ModelContents:
        """Return this version of the model, with the records that were loaded."""
        recipe, fitted = self.requested_recipe.as_dict(), self._pipeline.to_state()
        workspace, is_edited = self._provenance.workspace, self._provenance.is_edited
        return ModelContents(self.dataset, recipe, fitted, workspace, is_edited)

    def save(
        self,
        path: str | PathLike[str],
        workspace: Mapping[str, Any] | None = None,
        *,
        force: bool = False,
    ) -> None:
        """Write a model file atomically. A file of another kind at `path` is never replaced.

        In a file that this recognizer was loaded from or saved to, other programs' changes since
        then are kept. Any other model is replaced, apart from its runs and other records.

        Parameters
        ----------
        workspace : mapping, optional
            The window's `split`, `page`, `pins` and `runs` to add, as JSON values.
        force : bool, default=False
            Whether to replace the file's faces whatever they are.

        Raises
        ------
        WorkbenchError
            If that would lose another program's change, or images that were added to the file.
        """
        contents = add_workspace(self.to_contents(), workspace)

        def train(merged: ModelContents) -> FittedState | None:
            return train_contents(merged, previous=self, current=self).to_contents().fitted

        provenance = self._provenance.save(check_path(path, "path"), contents, train, force)
        vars(self)["_provenance"] = provenance

    def seed_cache(self, cache: FeatureCache) -> None:
        """Put the stored features of the enrolled faces into `cache`."""
        self._pipeline.seed_cache(cache)

    def with_false_accept(self, false_accept: float) -> Recognizer:
        """Return a recognizer with another false accept rate. Nothing is fitted."""
        pipeline = self._pipeline.with_false_accept(false_accept)
        return copy.copy(self)._assign(self.dataset, pipeline, self._provenance)

    def with_dataset(self, dataset: Dataset, cache: FeatureCache | None = None) -> Recognizer:
        """Return a recognizer for an edited `dataset`, reusing the stored features."""
        updated = Recognizer(dataset, self.requested_recipe, cache=cache, previous=self)
        provenance = self._provenance.follow_edit(self.dataset, dataset)
        return updated._assign(dataset, updated._pipeline, provenance)

    def with_faces(
        self, name: str, faces: Sequence[Face], cache: FeatureCache | None = None
    ) -> Recognizer:
        """Return a recognizer with more aligned `faces` of a new or known person."""
        names = [check_name(name, "name")] * len(faces)
        return self.with_dataset(self.dataset.add_faces(faces, names), cache)

    def with_person(self, name: str, pictures: ImageInput | Iterable[ImageInput]) -> Recognizer:
        """Return a recognizer with more images of a new or known person.

        Parameters
        ----------
        name : str
            The person.
        pictures : image, directory, or iterable of them
            Each image is anything that `identify` takes.

        Warns
        -----
        UserWarning
            For each image that is skipped, and if the faces look like another person's.

        Raises
        ------
        WorkbenchError
            If no image has a usable face.
        """
        name, cache = normalize_name(check_name(name, "name")), FeatureCache()
        self.seed_cache(cache)
        faces, messages = load_new_faces(
            self.dataset, name, expand_images(pictures, "pictures"), cache
        )
        for message in messages:
            warnings.warn(message, stacklevel=2)
        return self.with_faces(name, faces, cache)

    def renamed(self, old: str, new: str) -> Recognizer:
        """Return a recognizer in which `old` is called `new`; a name in use merges the two."""
        rows = self.dataset.get_rows(check_name(old, "old"))
        return self.with_dataset(self.dataset.relabel_rows(rows, check_name(new, "new")))

    def without(self, name: str) -> Recognizer:
        """Return a recognizer that holds nothing of the person `name`."""
        rows = self.dataset.get_rows(check_name(name, "name"))
        return self.with_dataset(self.dataset.remove_rows(rows))

    def identify(self, picture: ImageInput) -> list[Identification]:
        """Name every face in an image.

        Parameters
        ----------
        picture : path, bytes, Pillow image or array
            An array is gray, RGB or RGBA.

        Returns
        -------
        list of Identification
            Largest face first; empty if there is no face.

        Raises
        ------
        WorkbenchError
            If `picture` is not a readable image.
        """
        image = read_image(picture)
        size = image.shape[1], image.shape[0]
        as_crop: list[Identification] = []
        if size == self.dataset.alignment.crop_size and not self.verifier.uses_embedding:
            # Gabor features accept only an upright, whole crop, so a name needs no detector.
            as_crop = self._identify_detections(image, [Detection((0, 0, *size))])
            if as_crop[0].name:
                return as_crop
        detections = self.aligner.detect_faces(image, small_faces=True)
        if as_crop and detections and detections[0].landmarks is None:
            return as_crop
        return self._identify_detections(image, detections)

    def _identify_detections(
        self, image: Array, detections: Sequence[Detection]
    ) -> list[Identification]:
        aligner, size = self.aligner, (image.shape[1], image.shape[0])
        faces = [aligner.align_face(image, detection) for detection in detections]
        boxes = [clip_box(detection.box, size) for detection in detections]
        return self.identify_faces(self.score_faces(faces), faces, boxes)

    def score_faces(
        self, faces: Sequence[Face], cache: FeatureCache | None = None
    ) -> list[MatchScores]:
        """Return the method's and the verifier's scores for aligned `faces`."""
        rows = self._pipeline.score_faces(faces, cache or FeatureCache())
        return [MatchScores(ranking, scores) for ranking, scores in rows]

    def identify_face(
        self, scores: MatchScores, face: Face, box: tuple[int, ...], margin: float = 0
    ) -> Identification:
        """Name the method's best person if their score exceeds `threshold - margin`."""
        candidates = np.argsort(-scores.ranking, kind="stable")[:MATCH_COUNT]
        matches = tuple((self.people[i], float(scores.scores[i])) for i in candidates)
        person, score = matches[0]
        unknown = Identification(None, score, matches, box, face)
        if unknown.is_too_small:
            return unknown
        if score > self.threshold - margin:
            return replace(unknown, name=person)
        is_close = score > self.verifier.suggestion_threshold
        return replace(unknown, suggestion=person) if is_close else unknown

    def identify_faces(
        self,
        all_scores: Sequence[MatchScores],
        faces: Sequence[Face],
        boxes: Sequence[tuple[int, ...]],
    ) -> list[Identification]:
        """Identify one photo's faces. Only a name's best face gets it; others, a suggestion."""
        results = list(map(self.identify_face, all_scores, faces, boxes, strict=True))
        best_faces = {each.name: each for each in sorted(results, key=lambda each: each.score)}
        return [
            replace(each, name=None, suggestion=each.name)
            if each.name and each is not best_faces[each.name]
            else each
            for each in results
        ]


def train_contents(
    contents: ModelContents,
    cache: FeatureCache | None = None,
    previous: Recognizer | None = None,
    current: Recognizer | None = None,
) -> Recognizer:
    """Return `current` if it was trained on the faces and recipe of `contents`, else train one."""
    dataset, recipe = contents.dataset, Recipe.from_dict(contents.recipe)
    if current and (current.dataset.fingerprint, current.requested_recipe.as_dict()) == (
        dataset.fingerprint,
        contents.recipe,
    ):
        return current
    trained = Recognizer(dataset, recipe, cache=cache, previous=previous)
    provenance = replace(
        trained._provenance, workspace=contents.workspace, is_edited=contents.is_edited
    )
    return trained._assign(dataset, trained._pipeline, provenance)


def clip_box(box: Box, size: tuple[int, int]) -> tuple[int, ...]:
    """Return left, top, width and height in whole pixels, inside an image of `size`."""
    left, top = (min(max(round(box[i]), 0), size[i]) for i in (0, 1))
    right, bottom = (min(max(round(box[i] + box[i + 2]), 0), size[i]) for i in (0, 1))
    return left, top, right - left, bottom - top
