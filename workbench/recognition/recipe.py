"""The recipe: an immutable value that holds every training setting."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

from workbench.features.preprocessing import (
    MAX_IMAGE_SIDE,
    MIN_IMAGE_SIDE,
    PREPROCESSOR_TITLES,
    parse_image_size,
)
from workbench.features.registry import FEATURE_SETS
from workbench.methods.parameters import KERNELS, PARAMETERS, Parameter, format_value
from workbench.methods.plugin_parameters import is_scalar
from workbench.methods.registry import METHODS, Estimator
from workbench.recognition.arguments import check_path
from workbench.recognition.plugins import load_plugins
from workbench.utils.errors import WorkbenchError, format_error
from workbench.utils.files import write_text

FORMAT_VERSION = 2
MAX_FILE_BYTES = 2**20
AUTO_FEATURES = "auto"

FINDERS = {"auto": "Automatic", "yunet": "YuNet", "haar": "Haar cascade", "none": "Whole image"}


class _RegistryTitles(Mapping[str, str]):
    """A live view of a registry's titles, which includes plug-ins that are registered later."""

    def __init__(self, registry: Mapping[str, Any], **extra_titles: str) -> None:
        self._registry, self._extra_titles = registry, extra_titles

    def __getitem__(self, name: str) -> str:
        return self._extra_titles.get(name) or self._registry[name].title

    def __iter__(self) -> Iterator[str]:
        return iter([*self._extra_titles, *self._registry])

    def __len__(self) -> int:
        return len(self._extra_titles) + len(self._registry)


class _RegistryParameter(Parameter):
    """A choice that plug-ins can extend."""

    def validate_value(self, value: Any) -> Any:
        is_unknown = isinstance(value, str) and value not in (self.choices or ())
        failures = load_plugins() if is_unknown else []
        try:
            return super().validate_value(value)
        except WorkbenchError as error:
            advice = " ".join(failures) or "Load a plug-in with --plugin FILE."
            raise WorkbenchError(f"{error} {advice}") from None


class _ImageSizeParameter(Parameter):
    """A size given as "WxH" or (width, height), and stored as "WxH"."""

    def validate_value(self, value: Any) -> str | None:
        return None if value is None else "{}x{}".format(*parse_image_size(value))

    def parse_value(self, text: str) -> str | None:
        return self.validate_value(None if text.strip() in ("auto", "") else text)

    def describe_values(self) -> str:
        return f"WxH, each from {MIN_IMAGE_SIDE} to {MAX_IMAGE_SIDE}, such as 46x56"


# fmt: off
GENERAL_SETTINGS: dict[str, Parameter] = {parameter.name: parameter for parameter in (
    _RegistryParameter("method", "Method", str, "kdcv", "The method that ranks the people.",
                       choices=_RegistryTitles(METHODS)),
    _RegistryParameter("features", "Features", str, AUTO_FEATURES,
                       "The feature extractor. Automatic is fused for photos and Gabor for "
                       "ready-made crops.",
                       choices=_RegistryTitles(FEATURE_SETS, auto="Automatic")),
    Parameter("preprocess", "Preprocess", str, "none",
              "Illumination normalisation before feature extraction.",
              choices=PREPROCESSOR_TITLES),
    _ImageSizeParameter("image_size", "Image size", str, None,
                        "The size in pixels to which faces are scaled before feature extraction.",
                        advanced=True),
    Parameter("normalize", "Normalize", bool, False,
              "Scale each feature vector to unit length. Gabor and deep features already are."),
    Parameter("mirror", "Mirror", bool, True, "Also train on each face's mirror image."),
    Parameter("finder", "Finder", str, "auto",
              "The face detector. Automatic leaves ready-made crops as they are.",
              choices=FINDERS, advanced=True),
    Parameter("false_accept", "False accept rate", float, 0.01,
              "The fraction of strangers' photos that may be given a name.",
              (1e-4, 0.5), (1e-3, 0.2)),
    Parameter("seed", "Seed", int, 0, "Seeds the splits and the start of ICA and KICA.",
              (0, 2**31 - 1)),
)}
# fmt: on
SETTINGS = GENERAL_SETTINGS | PARAMETERS
_REGISTRIES: dict[str, Mapping[str, Any]] = {"method": METHODS, "features": FEATURE_SETS}
_PLUGIN_NAME = re.compile(r"[\w.+-]{1,64}")


def _get_method_parameters(method: str) -> Mapping[str, Parameter]:
    return METHODS[method].parameters if method in METHODS else {}


@dataclass(frozen=True, init=False, repr=False)
class Recipe:
    """Every training setting, as an immutable value.

    Parameters
    ----------
    **settings
        `method`, `features`, `preprocess`, `image_size`, `normalize`, `mirror`, `finder`,
        `false_accept`, `seed` and the parameters of `method`. An omitted setting has its default.

    Attributes
    ----------
    code_hashes : tuple of (str, str)
        The name of each loaded plug-in that the recipe uses, and the SHA-256 of its code.

    Raises
    ------
    WorkbenchError
        If a name is unknown or a value is out of range.

    Examples
    --------
    >>> Recipe(method="kdcv", kernel="poly").changed(degree=3)
    Recipe(kernel='poly', degree=3)
    """

    method: str
    features: str
    preprocess: str
    image_size: str | None
    normalize: bool
    mirror: bool
    finder: str
    false_accept: float
    seed: int
    code_hashes: tuple[tuple[str, str], ...]
    # Only those that differ from their defaults, which an edited plug-in can change.
    _parameters: tuple[tuple[str, Any], ...]

    def __init__(self, /, **settings: Any) -> None:
        self._assign(settings, {})

    def _assign(self, settings: dict[str, Any], unchecked: Mapping[str, str]) -> None:
        def pop_value(parameter: Parameter) -> Any:
            value = settings.pop(parameter.name, parameter.default)
            return unchecked.get(parameter.name) or parameter.validate_value(value)

        for name, parameter in GENERAL_SETTINGS.items():
            object.__setattr__(self, name, pop_value(parameter))
        parameters = _get_method_parameters(self.method)
        values = {name: pop_value(parameter) for name, parameter in parameters.items()}
        changes = {name: v for name, v in values.items() if v != parameters[name].default}
        if self.method not in METHODS:
            changes = {n: settings.pop(n) for n in list(settings) if is_scalar(settings[n])}
        object.__setattr__(self, "_parameters", tuple(changes.items()))
        entries = {getattr(self, n): r.get(getattr(self, n)) for n, r in _REGISTRIES.items()}
        hashes = tuple(
            (n, each.code_hash) for n, each in entries.items() if each and each.is_plugin
        )
        object.__setattr__(self, "code_hashes", hashes)
        if settings:
            raise WorkbenchError(
                f"{self.title} has no setting {next(iter(settings))!r:.40}; it has "
                f"{', '.join(self.as_dict())}."
            )

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> Recipe:
        """Restore `as_dict`'s result, even if it names a plug-in that is not loaded.

        Such a recipe lists the names in `missing_plugins` and cannot be trained.
        """
        unchecked = {
            name: value
            for name in _REGISTRIES
            if isinstance(value := settings.get(name), str) and _PLUGIN_NAME.fullmatch(value)
        }
        spec = METHODS.get(unchecked.get("method", ""))
        if spec and not spec.has_feature_space:  # A plug-in's parameters can change between runs.
            declared = GENERAL_SETTINGS.keys() | spec.parameters.keys()
            settings = {name: value for name, value in settings.items() if name in declared}
        recipe = cls.__new__(cls)
        recipe._assign(dict(settings), unchecked)
        return recipe

    @property
    def missing_plugins(self) -> tuple[str, ...]:
        """The values of `method` and `features` that are not registered."""
        values = {name: getattr(self, name) for name in _REGISTRIES}
        return tuple(v for name, v in values.items() if v not in (SETTINGS[name].choices or ()))

    @property
    def parameters(self) -> dict[str, Any]:
        """The values of the method's parameters."""
        changes = dict(self._parameters)
        if self.method not in METHODS:
            return changes
        return {n: changes.get(n, p.default) for n, p in METHODS[self.method].parameters.items()}

    @property
    def kernel(self) -> str | None:
        """The kernel setting of a built-in method; None for a plug-in, whose kernels differ."""
        is_built_in = self.method in METHODS and not METHODS[self.method].is_plugin
        return self.parameters.get("kernel") if is_built_in else None

    @property
    def declarations(self) -> dict[str, Parameter]:
        """The declaration of each setting, with this method's defaults."""
        return GENERAL_SETTINGS | dict(_get_method_parameters(self.method))

    @property
    def image_dimensions(self) -> tuple[int, int] | None:
        """`image_size` as (width, height)."""
        return None if self.image_size is None else parse_image_size(self.image_size)

    @property
    def title(self) -> str:
        """The display name of the method."""
        return METHODS[self.method].title if self.method in METHODS else self.method

    @property
    def features_title(self) -> str:
        """The display name of the features."""
        return (SETTINGS["features"].choices or {}).get(self.features, self.features)

    def uses_setting(self, name: str) -> bool:
        """Return whether the method and its kernel depend on the setting `name`."""
        declaration = self.declarations.get(name)
        return declaration is not None and self.kernel in (None, *declaration.kernels)

    def as_dict(self) -> dict[str, Any]:
        """Return every setting as JSON-compatible values."""
        return {name: getattr(self, name) for name in GENERAL_SETTINGS} | self.parameters

    def get_changes(self) -> dict[str, Any]:
        """Return the settings that differ from their defaults."""
        defaults = {name: parameter.default for name, parameter in self.declarations.items()}
        return {n: value for n, value in self.as_dict().items() if value != defaults.get(n, ...)}

    def changed(self, /, **settings: Any) -> Recipe:
        """Return a copy with other settings.

        A method of the same family inherits the shared parameters that were changed; the others
        take the new method's defaults.
        """
        inherited = self.get_changes()
        if (method := settings.get("method", self.method)) != self.method:
            spec = METHODS[SETTINGS["method"].validate_value(method)]
            family = METHODS[self.method].family if self.method in METHODS else ""
            shared = spec.parameters if family and spec.family == family else ()
            inherited = {n: v for n, v in inherited.items() if n in GENERAL_SETTINGS or n in shared}
        unchecked = {n: getattr(self, n) for n in _REGISTRIES if n not in settings}
        recipe = Recipe.__new__(Recipe)
        recipe._assign(inherited | settings, unchecked)
        return recipe

    def create_estimator(self) -> Estimator:
        """Return the unfitted estimator."""
        method = SETTINGS["method"].validate_value(self.method)
        return METHODS[method].create_estimator(self.seed, **self.parameters)

    def describe(self) -> str:
        """Return a summary such as "KDCV, Gaussian kernel, Gabor features, ridge 0.01"."""
        phrases = [self.title]
        if self.kernel:
            phrases.append(f"{KERNELS[self.kernel]} kernel")
        phrases.append(f"{self.features_title} features")
        if self.preprocess != "none":
            phrases.append(PREPROCESSOR_TITLES[self.preprocess])
        omitted = ("method", "features", "preprocess", "seed", self.kernel and "kernel")
        changes = self.get_changes().items()
        phrases += [f"{n} {format_value(value)}" for n, value in changes if n not in omitted]
        return ", ".join(phrases)

    def __repr__(self) -> str:
        return f"Recipe({', '.join(f'{n}={value!r}' for n, value in self.get_changes().items())})"

    def save(self, path: str | PathLike[str]) -> None:
        """Write the recipe as JSON. A file of another kind at `path` is never replaced."""
        text = json.dumps({"version": FORMAT_VERSION} | self.as_dict(), indent=2)
        write_text(check_path(path, "path"), text + "\n")

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Recipe:
        """Read a JSON recipe of any format version.

        Raises
        ------
        WorkbenchError
            If the file cannot be read, or has an unknown, repeated or invalid setting.
        """
        path = check_path(path, "path")
        try:
            with path.open("rb") as stream:
                content = stream.read(MAX_FILE_BYTES + 1)
            if len(content) > MAX_FILE_BYTES:
                raise WorkbenchError(f"it is larger than {MAX_FILE_BYTES:,} bytes.")
            if not content.strip():
                raise WorkbenchError("it is empty.")
            settings = json.loads(content, object_pairs_hook=_create_unique_mapping)
            if not isinstance(settings, dict):
                raise WorkbenchError('it must be a JSON object such as {"method": "kdcv"}.')
            version = settings.pop("version", FORMAT_VERSION)
            if type(version) not in (int, float) or not version >= 1:
                raise WorkbenchError(f"version must be a number from 1; got {version!r:.20}.")
            if version not in range(1, FORMAT_VERSION + 1):
                raise WorkbenchError(f"its version is {version!r:.20}; update Face Workbench.")
            return cls(**{name: _normalize_value(name, v) for name, v in settings.items()})
        except OSError as error:
            raise WorkbenchError(f"Cannot read the recipe path: {format_error(error)}") from error
        except (ValueError, RecursionError) as error:
            raise WorkbenchError(f"{path} is not a usable recipe: {error}") from error


def _create_unique_mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for name, value in pairs:
        if name in mapping and mapping[name] != value:
            raise WorkbenchError(f"it gives {name!r:.40} two different values.")
        mapping[name] = value
    return mapping


def _normalize_value(name: str, value: Any) -> Any:
    """Accept a choice in any letter case. A plug-in's name can contain capitals."""
    if not isinstance(value, str) or name not in SETTINGS:
        return value
    choices = SETTINGS[name].choices or ()
    if value in choices:
        return value
    folded = value.strip().casefold()
    return next((choice for choice in choices if choice.casefold() == folded), value)


def check_recipe(recipe: Any) -> Recipe:
    """Return `recipe`, or raise `WorkbenchError` if it has another type."""
    if not isinstance(recipe, Recipe):
        raise WorkbenchError(
            f"recipe must be a Recipe, such as Recipe(method='dcv'); got {recipe!r:.60}."
        )
    return recipe


PRESETS = {
    "default": ("Default", Recipe()),
    "kdcv-paper": (
        "KDCV paper",
        Recipe(features="wavelet", mirror=False, **METHODS["kdcv"].paper_settings),
    ),
    "kica-paper": (
        "KICA paper",
        Recipe(method="kica", features="pixels", mirror=False, n_components=40),
    ),
}
