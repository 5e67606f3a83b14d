import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from tests.methods.oracles import compute_exact_kgv
from workbench import ICA, KICA, WorkbenchError
from workbench.features.extractors import PixelExtractor
from workbench.methods.ica import compute_fisher_ratios
from workbench.methods.kernels import Kernel
from workbench.methods.kgv import KernelGeneralizedVariance
from workbench.methods.rotations import apply_step, evaluate_contrast


def create_mixture(size=1500):
    rng = np.random.default_rng(1)
    sources = np.array(
        [
            rng.uniform(-1, 1, size),
            rng.laplace(size=size),
            rng.exponential(size=size),
            rng.choice([-1, 1], size) + 0.3 * rng.normal(size=size),
        ]
    )
    sources = (sources - sources.mean(1, keepdims=True)) / sources.std(1, keepdims=True)
    return sources, rng.normal(size=(12, 4)) @ sources, np.arange(12) % 3


def extract_pixels(dataset):
    return PixelExtractor().extract(dataset.faces)


@pytest.mark.parametrize("model", [ICA(4), KICA(4), KICA(4, kernel="laplacian")], ids=repr)
def test_planted_sources_are_recovered_up_to_order_and_sign(model):
    sources, X, y = create_mixture()
    model.fit(X, y)
    correlations = np.abs(np.corrcoef(sources, model.components_)[:4, 4:])
    assert sorted(correlations.argmax(axis=1)) == [0, 1, 2, 3]
    assert correlations.max(axis=1).min() > 0.99
    assert_allclose(model.components_ @ model.components_.T, np.eye(4), atol=1e-6)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "laplacian"])
def test_the_gradient_matches_finite_differences(kernel):
    whitened, rng = create_mixture(400)[0], np.random.default_rng(2)
    contrast = KernelGeneralizedVariance(Kernel(kernel, 0.5, 3), 0.02, np.float64).compute_contrast
    rotation = np.linalg.qr(rng.normal(size=(4, 4))).Q
    gradient = evaluate_contrast(contrast, whitened, rotation)[1]
    for _ in range(3):
        direction = rng.normal(size=(4, 4))
        direction -= direction.T
        forward, backward = (
            contrast(apply_step(rotation, h * direction) @ whitened)[0] for h in (1e-8, -1e-8)
        )
        assert np.vdot(gradient, direction) == pytest.approx((forward - backward) / 2e-8, rel=1e-4)


def test_the_contrast_is_within_one_per_cent_of_the_exact_one_on_faces(small_dataset):
    model = KICA(8).fit(extract_pixels(small_dataset)[:, ::2], small_dataset.labels)
    sources = model.components_ * np.sqrt(model.components_.shape[1])
    assert model.curve_[-1] == pytest.approx(compute_exact_kgv(sources, 0.02), rel=0.01)


def test_kica_only_ever_lowers_the_contrast_of_its_start(small_dataset):
    curve = KICA(12).fit(extract_pixels(small_dataset), small_dataset.labels).curve_
    assert (np.diff(curve) < 0).all()
    assert curve[-1] < 0.8 * curve[0]


@pytest.mark.parametrize("method", [ICA, KICA])
def test_stopping_early_warns_and_names_the_parameter(method, small_dataset):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = method(12, max_iter=2).fit(extract_pixels(small_dataset), small_dataset.labels)
    assert not model.converged_
    assert "did not converge" in model.notes_[0]
    assert "max_iter" in model.notes_[0]


def test_too_many_components_are_capped_with_a_note():
    model = ICA(50).fit(*create_mixture()[1:])
    assert len(model.components_) == 4
    assert "n_components was capped at 4" in model.notes_[0]


def test_selection_keeps_the_components_that_best_separate_people(small_dataset):
    X, y = extract_pixels(small_dataset), small_dataset.labels
    all_ratios, selected_ratios = (
        compute_fisher_ratios(ICA(10, n_selected=n, tol=0.01).fit(X, y).transform(X), y)
        for n in (None, 5)
    )
    assert_allclose(selected_ratios, np.sort(all_ratios)[::-1][:5])


def test_each_iteration_can_be_observed():
    _, X, y = create_mixture()
    snapshots = []
    model = KICA(4).fit(X, y, lambda get_copy: snapshots.append(get_copy()))
    assert [len(snapshot.curve_) for snapshot in snapshots] == list(range(1, model.n_iter_ + 1))
    assert_allclose(snapshots[-1].transform(X), model.transform(X))


@pytest.mark.parametrize("later_value", [np.nan, 2.0])
def test_a_failed_line_search_is_not_convergence(later_value, monkeypatch):
    rng, values = np.random.default_rng(0), iter([1.0])

    def compute_contrast(self, sources):
        return next(values, later_value), rng.normal(size=sources.shape)

    monkeypatch.setattr(KernelGeneralizedVariance, "compute_contrast", compute_contrast)
    with pytest.warns(ConvergenceWarning, match="line search"):
        model = KICA(4).fit(*create_mixture()[1:])
    assert not model.converged_
    assert model.curve_ == [1.0]
    assert np.isfinite(model.components_).all()


def test_a_nan_initial_contrast_is_refused(monkeypatch):
    monkeypatch.setattr(
        KernelGeneralizedVariance, "compute_contrast", lambda self, sources: (np.nan, sources)
    )
    with pytest.raises(WorkbenchError, match="contrast is not finite; raise kappa"):
        KICA(4).fit(*create_mixture()[1:])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "settings",
    [
        {"kernel": "linear"},
        {"kernel": "poly", "degree": 8},
        {"kernel": "poly", "degree": 40},
        {"kernel": "poly", "degree": 1000},
        {"gamma_scale": 1e-6},
        {"gamma_scale": 1e6},
        {"gamma": 1e300, "gamma_scale": 1e6},
        {"kappa": 1e-4},
    ],
    ids=str,
)
def test_extreme_settings_give_a_finite_model_or_a_refusal(settings, small_dataset):
    model = KICA(6, max_iter=10, **settings)
    try:
        model.fit(extract_pixels(small_dataset), small_dataset.labels)
    except WorkbenchError as error:
        assert "gamma" in str(error)
    else:
        assert np.isfinite(model.curve_).all()
        assert_allclose(model.components_ @ model.components_.T, np.eye(6), atol=1e-6)
