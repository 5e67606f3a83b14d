"""Face Workbench: kernel subspace methods for face recognition."""

import importlib
from typing import Any

__version__ = "0.3.0"

# Imported on first use: scikit-learn takes longer to load than the window takes to appear.
_PUBLIC_MODULES = {
    "DCV": "methods.kernel_methods",
    "KDCV": "methods.kernel_methods",
    "KPCALDA": "methods.kernel_methods",
    "ICA": "methods.ica",
    "KICA": "methods.ica",
    "Eigenfaces": "methods.baselines",
    "Fisherfaces": "methods.baselines",
    "load_dataset": "recognition.loading",
    "create_dataset": "recognition.loading",
    "Recipe": "recognition.recipe",
    "Recognizer": "recognition.recognizer",
    "FeatureCache": "features.cache",
    "evaluate_recipe": "evaluation.experiments.api",
    "compare_recipes": "evaluation.experiments.api",
    "verify_recipes": "evaluation.experiments.api",
    "run_sweep": "evaluation.experiments.api",
    "extract_features": "evaluation.experiments.api",
    "register_method": "methods.registry",
    "register_extractor": "features.registry",
    "load_plugins": "recognition.plugins",
    "WorkbenchError": "utils.errors",
    "AmbiguousLabelsError": "datasets.label_inference.label_choice",
}
__all__ = list(_PUBLIC_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC_MODULES:
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
    return getattr(importlib.import_module(f"workbench.{_PUBLIC_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
