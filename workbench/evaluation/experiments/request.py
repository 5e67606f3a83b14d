"""The one value that describes an experiment. The window, the commands and Python all build it."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from workbench.datasets.splits import Conditions, SplitProtocol, parse_conditions
from workbench.evaluation.experiments.pair_file import PairList
from workbench.evaluation.sweep_variables import TRAIN_SIZE, parse_values
from workbench.recognition.recipe import Recipe, check_recipe
from workbench.utils.errors import WorkbenchError

MAX_RECIPES = 64
DEFAULT_FAR = 0.01
CURVES = {"training-size": TRAIN_SIZE.label, "features": "Number of features", "rank": "Rank"}
METRICS = {"accuracy": "Accuracy", "eer": "EER"}
PAPERS = {"kdcv": "KDCV paper (2006)", "kica": "KICA paper (2005)"}
SCORED_KINDS = ("compare", "verify", "pairs")  # These can write every score to a file.
# The options of each kind of request that are also flags and keyword arguments.
KIND_OPTIONS = {
    "compare": ("curve", "tune"),
    "verify": ("far", "tune", "normalize_scores", "development_where"),
    "sweep": ("metric",),
    "tune": ("fold",),
    "pairs": (),
    "reproduce": (),
}


def _parse_recipe(value: Any) -> Recipe:
    return Recipe(**value) if isinstance(value, Mapping) else check_recipe(value)


def _parse_protocol(value: Any) -> SplitProtocol:
    return value if isinstance(value, SplitProtocol) else SplitProtocol.from_dict(value)


_DEFAULT_PROTOCOL = SplitProtocol()
_SERIALIZER = PlainSerializer(lambda value: value.as_dict())
type _RecipeField = Annotated[Recipe, PlainValidator(_parse_recipe), _SERIALIZER]


class Request(BaseModel, frozen=True, extra="forbid"):
    """An experiment without its dataset. Invalid values raise `WorkbenchError`.

    Attributes
    ----------
    kind : str
        A key of `KIND_OPTIONS`; each is a command, but for "pairs".
    recipes : tuple of Recipe
    protocol : SplitProtocol
        The splits that the recipes share. "reproduce" uses only its seed.
    titles : tuple of str
        Empty, or one custom title or "" per recipe.
    curve : str
        The key of `CURVES` against which accuracy is plotted.
    tune : bool
        Choose each split's settings from its own training images.
    far : float
        The false accept rate, as a fraction, at which verification is reported.
    normalize_scores : bool
        Standardize each probe's scores over the enrolled people.
    development_where : conditions
        The images that set the threshold, which are then not tested.
    variable, values, metric
        What a sweep varies, in any form that `parse_values` takes, and what it measures.
    fold : int
        The 1-based split on whose training images "tune" searches.
    pair_list : PairList or None
    paper : str
        A key of `PAPERS`.
    """

    kind: Literal["compare", "verify", "pairs", "sweep", "tune", "reproduce"]
    recipes: tuple[_RecipeField, ...] = ()
    protocol: Annotated[SplitProtocol, PlainValidator(_parse_protocol), _SERIALIZER]
    titles: tuple[str, ...] = ()
    curve: Literal["rank", "features", "training-size"] = "rank"
    tune: bool = False
    far: float = DEFAULT_FAR
    normalize_scores: bool = False
    development_where: Conditions = ()
    variable: str = ""
    values: Any = Field(None, validate_default=True)
    metric: Literal["accuracy", "eer"] = "accuracy"
    fold: int = Field(1, ge=1)
    pair_list: PairList | None = None
    paper: Literal["kdcv", "kica"] = "kdcv"

    def __init__(
        self, kind: Any = None, recipes: Any = (), protocol: Any = _DEFAULT_PROTOCOL, **fields: Any
    ) -> None:
        try:
            super().__init__(kind=kind, recipes=recipes, protocol=protocol, **fields)
        except ValidationError as error:
            first = error.errors()[0]
            if isinstance(cause := first.get("ctx", {}).get("error"), WorkbenchError):
                raise cause from None
            name = ".".join(map(str, first["loc"]))
            message = f"{name} is invalid: {first['msg']}; got {first['input']!r:.40}."
            raise WorkbenchError(message) from None

    @field_validator("titles")
    @classmethod
    def _drop_empty_titles(cls, titles: Sequence[str]) -> Sequence[str]:
        return titles if any(titles) else ()

    @field_validator("far", mode="before")
    @classmethod
    def _check_far(cls, far: Any) -> float:
        if isinstance(far, Real) and 0 < float(far) < 1:
            return float(far)
        raise WorkbenchError(f"far must be a fraction between 0 and 1, such as 0.01; got {far!r}.")

    @field_validator("development_where", mode="before")
    @classmethod
    def _parse_conditions(cls, conditions: Any) -> Conditions:
        return parse_conditions(conditions, "development_where")

    @field_validator("values")
    @classmethod
    def _parse_values(cls, values: Any, info: ValidationInfo) -> tuple[Any, ...]:
        if info.data.get("kind") != "sweep" or not info.data.get("recipes"):
            return ()
        return parse_values(info.data.get("variable", ""), values, info.data["recipes"])

    @model_validator(mode="after")
    def _check_counts(self) -> Self:
        count = len(self.recipes)
        if self.kind != "reproduce" and not 1 <= count <= MAX_RECIPES:
            raise WorkbenchError(f"An experiment takes 1 to {MAX_RECIPES} recipes; got {count}.")
        if len(self.titles) not in (0, count):
            raise WorkbenchError(f"Got {len(self.titles)} titles for {count} recipes.")
        if (self.kind == "pairs") != (self.pair_list is not None):
            raise WorkbenchError("pair_list must be given if and only if kind is 'pairs'.")
        return self

    @property
    def title(self) -> str:
        """A short name, for reports and the run history."""
        comparison = "Comparison" if len(self.recipes) > 1 else "Evaluation"
        group_by = self.protocol.group_by
        name = self.variable if "__" in self.variable else self.variable.replace("_", " ")
        return {
            "compare": f"{comparison} by {group_by}" if group_by else comparison,
            "verify": "Verification",
            "pairs": "Pair verification",
            "sweep": f"{METRICS[self.metric]} against {name}",
            "tune": "Auto-tune",
            "reproduce": PAPERS[self.paper],
        }[self.kind]

    @property
    def code_hashes(self) -> dict[str, str]:
        """The SHA-256 of the code of each plug-in that the recipes use."""
        return dict(each for recipe in self.recipes for each in recipe.code_hashes)

    @property
    def uses_groups(self) -> bool:
        """Whether `protocol.group_by` affects the report or the splits."""
        return self.kind in ("compare", "verify") or self.protocol.kind == "leave-one-value-out"

    def as_dict(self) -> dict[str, Any]:
        """Return the JSON values that a run stores; `Request(**values)` inverts it."""
        return self.model_dump(mode="json")
