"""What every built-in estimator promises."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from workbench import KDCV
from workbench.methods.registry import METHODS
from workbench.utils import progress

SPECS = [spec for spec in METHODS.values() if spec.has_feature_space]

each_method = pytest.mark.parametrize("spec", SPECS, ids=lambda spec: spec.name)
# Some of these inputs are Gaussian noise, which has no independent components to converge to.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def create_classes():
    rng = np.random.default_rng(0)
    y = np.repeat(["Ann", "Bob", "Cy", "Di"], [6, 9, 7, 8])
    centers = rng.laplace(size=(4, 120))[np.unique(y, return_inverse=True)[1]]
    return *(centers + 0.4 * rng.normal(size=centers.shape) for _ in range(2)), y


@each_method
def test_it_learns_planted_classes_repeatably_without_modifying_its_input(spec):
    X, probes, y = create_classes()
    original = X.copy()
    model = spec.create_estimator().fit(X, y)
    assert_array_equal(X, original)
    assert_array_equal(model.predict(probes), y)
    assert_array_equal(model.classes_[model.decision_function(probes).argmax(axis=1)], y)
    features = model.transform(probes)
    assert features.shape == (30, model.prototypes_.shape[1])
    assert_allclose(spec.create_estimator().fit(X, y).transform(probes), features)
    assert_array_equal(pickle.loads(pickle.dumps(model)).transform(probes), features)


@each_method
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_modifying_x_after_fit_changes_nothing(spec, dtype):
    X, probes, y = create_classes()
    X = X.astype(dtype)
    model = spec.create_estimator().fit(X, y)
    expected = model.decision_function(probes)
    X *= 255
    assert_array_equal(model.decision_function(probes), expected)


@each_method
def test_it_names_its_output_columns(spec):
    X, probes, y = create_classes()
    model = spec.create_estimator().set_output(transform="pandas").fit(X, y)
    frame = model.transform(probes)
    assert list(frame.columns) == list(model.get_feature_names_out())
    assert frame.columns[0] == f"{type(model).__name__.lower()}0"
    assert_array_equal(model.predict(probes), y)


@each_method
def test_its_declaration_matches_the_estimator(spec):
    X, _, y = create_classes()
    model = spec.create_estimator().fit(X, y)
    assert set(spec.parameters) == set(model.get_params()) - {"random_state"}
    assert spec.is_iterative == hasattr(model, "converged_")
    assert set(spec.paper_settings) <= set(spec.parameters)
    for name, parameter in spec.parameters.items():
        assert parameter.label.lower().replace(" ", "_") == name


@each_method
def test_invalid_use_gives_clear_errors(spec):
    X, _, y = create_classes()
    with pytest.raises(NotFittedError):
        spec.create_estimator().predict(X)
    with pytest.raises(ValueError, match="identical"):
        spec.create_estimator().fit(np.tile(X[0], (30, 1)), y)
    with pytest.raises(ValueError, match="n_components must be"):
        spec.create_estimator(n_components=0).fit(X, y)
    with pytest.raises(ValueError, match="features"):
        spec.create_estimator().fit(X, y).predict(X[:, :5])


@each_method
def test_it_works_in_a_pipeline_under_grid_search(spec):
    X, probes, y = create_classes()
    pipeline = make_pipeline(StandardScaler(), spec.create_estimator())
    grid = {f"{pipeline.steps[-1][0]}__n_components": [1, 5]}
    assert GridSearchCV(pipeline, grid, cv=2).fit(X, y).score(probes, y) > 0.9


@each_method
def test_it_can_be_cancelled(spec):
    X, _, y = create_classes()
    with progress.track_progress(None, lambda: True), pytest.raises(progress.Cancelled):
        spec.create_estimator().fit(X, y)


@parametrize_with_checks([*(spec.create_estimator() for spec in SPECS), KDCV("precomputed")])
def test_scikit_learn_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # Without it, the array API check is skipped.
    check(estimator)
