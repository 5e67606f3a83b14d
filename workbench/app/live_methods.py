"""Five methods at once: each one's model, and its features, answer and reconstruction of a face."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from workbench.app.events import Event
from workbench.app.experiments.recipe_set import RecipeSet
from workbench.app.jobs import BackgroundValue
from workbench.app.state import AppState
from workbench.datasets.dataset import Dataset
from workbench.datasets.loading import realign_dataset
from workbench.detection.aligner import FaceAligner
from workbench.detection.face import Face
from workbench.feature_space.projection import ScatterProjection, project_prototypes
from workbench.features.cache import FeatureCache
from workbench.recognition.recipe import Recipe
from workbench.recognition.recognizer import Identification, Recognizer
from workbench.recognition.training.preimages import PreImageRegressor, Reconstruction
from workbench.utils.arrays import Array
from workbench.utils.errors import WorkbenchError
from workbench.utils.parallel import limit_blas_threads


@dataclass(frozen=True)
class _Request:
    """`reference` only turns the scatter to match another method's."""

    dataset: Dataset
    recipe: Recipe
    reference: ScatterProjection | None = field(compare=False)


@dataclass(frozen=True, eq=False)
class LiveMethod:
    """One method, trained on every face."""

    recognizer: Recognizer
    projection: ScatterProjection | None
    regressor: PreImageRegressor


@dataclass(frozen=True, eq=False)
class Answer:
    """What one method makes of one face."""

    features: Array
    identification: Identification
    reconstruction: Reconstruction


type Answers = dict[LiveMethod, dict[int, Answer]]  # By method, then by track id.


def _train_method(cache: FeatureCache, request: _Request) -> LiveMethod:
    dataset = request.dataset
    if dataset.alignment.is_precropped:  # Live faces are aligned, so the plotted ones must be too.
        realign = partial(realign_dataset, dataset, FaceAligner(dataset.alignment))
        dataset = cache.get_or_compute(("realigned", dataset.fingerprint), realign)
    recognizer = Recognizer(dataset, request.recipe, cache=cache)
    if (model := recognizer.model) is None:
        raise WorkbenchError(" ".join(recognizer.notices))
    projection = project_prototypes(model, dataset, reference=request.reference)
    return LiveMethod(recognizer, projection, PreImageRegressor(model, dataset, cache))


def _compute_answers(methods: Sequence[LiveMethod], tracked_faces: dict[int, Face]) -> Answers:
    cache, aligner = FeatureCache(), methods[0].recognizer.aligner
    faces = [aligner.realign_face(face) for face in tracked_faces.values()]
    answers: Answers = {method: {} for method in methods}
    with limit_blas_threads():
        for method in methods:
            all_scores = method.recognizer.score_faces(faces, cache)
            all_features = method.regressor.model.transform_faces(faces, cache)
            rows = zip(tracked_faces, faces, all_scores, all_features, strict=True)
            for track_id, face, scores, features in rows:
                answers[method][track_id] = Answer(
                    features,
                    method.recognizer.identify_face(scores, face, ()),
                    method.regressor.create_reconstruction(features, face),
                )
    return answers


class MethodComparison:
    """Trains the five methods one after another, and applies them to the faces in view.

    Attributes
    ----------
    values : list of BackgroundValue
        One `LiveMethod` each, in the order of `RecipeSet.get_method_recipes`.
    answers : Answers
    answers_changed : Event
    """

    def __init__(self, state: AppState) -> None:
        self._state, self.recipe_set = state, state.get_shared(RecipeSet)
        train_method = partial(_train_method, state.cache)
        self.values: list[BackgroundValue[_Request, LiveMethod]] = [
            BackgroundValue(state.jobs, f"live {recipe.method}", train_method)
            for recipe in self.recipe_set.get_method_recipes()
        ]
        self.answers: Answers = {}
        self.answers_changed: Event[*tuple[()]] = Event()
        # Not a job: several a second would keep the window's progress bar and Cancel button busy.
        self._executor: ThreadPoolExecutor | None = None
        self._future: Future[Answers] | None = None
        self._arguments: tuple[list[LiveMethod], dict[int, Face]] = [], {}

    def request_methods(self) -> None:
        dataset, reference = self._state.dataset, None
        if dataset is None or len(dataset.people) < 2:
            return
        for value, recipe in zip(self.values, self.recipe_set.get_method_recipes(), strict=True):
            value.request(_Request(dataset, recipe, reference), waits=True)
            if not (value.current or value.error):
                return
            reference = reference or (value.latest.projection if value.latest else None)

    def request_answers(self, faces: dict[int, Face]) -> None:
        """Apply the trained methods to `faces`, by track id, unless earlier ones are pending."""
        methods = [value.latest for value in self.values if value.latest]
        if self._future or not methods or (methods, faces) == self._arguments:
            return
        self._arguments, self._executor = (methods, faces), self._executor or ThreadPoolExecutor(1)
        self._future = self._executor.submit(_compute_answers, methods, faces)
        post_callback = self._state.jobs.call_on_main_thread
        self._future.add_done_callback(lambda done: post_callback(partial(self._on_answered, done)))

    def suspend(self) -> None:
        """Stop all work, and end the thread."""
        for value in self.values:
            value.suspend()
        if self._executor:
            self._executor.shutdown(wait=False)
            self._executor = None

    def _on_answered(self, future: Future[Answers]) -> None:
        self._future = None
        self.answers = future.result()
        self.answers_changed.emit()
