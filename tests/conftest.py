"""Every test runs offline, with its own cache, data and settings directories."""

import os
import shutil
import tempfile
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from testkit.profile import isolate_profile

SHARED_DIRECTORY = Path(__file__).resolve().parents[2] / "shared"
MODEL_DIRECTORY = SHARED_DIRECTORY / "models"

_home_directory = tempfile.TemporaryDirectory()
isolate_profile(_home_directory.name)
os.environ |= {
    "FACE_WORKBENCH_CACHE": f"{_home_directory.name}/cache",
    "FACE_WORKBENCH_EMBEDDING_MODEL": "",
    # Another export than the hub's, so the models directory does not select it.
    "FACE_WORKBENCH_LIVENESS_MODEL": str(next(MODEL_DIRECTORY.glob("minifasnet_v2.onnx"), "")),
    "FACE_WORKBENCH_MODELS": str(MODEL_DIRECTORY),
    "HF_HUB_OFFLINE": "1",
    "MPLCONFIGDIR": f"{_home_directory.name}/matplotlib",
    "QT_QPA_PLATFORM": os.environ.get("FACE_WORKBENCH_TEST_PLATFORM", "offscreen"),
    "SCIPY_ARRAY_API": "1",  # Without it, scikit-learn skips one of its estimator checks.
}
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("FACE_WORKBENCH_EXAMPLES", 60)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

import workbench  # noqa: E402


def pytest_unconfigure():
    shutil.rmtree(_home_directory.name, ignore_errors=True)
    _home_directory.cleanup()


@pytest.fixture(autouse=True)
def _restore_environment():
    """Commands and the window's settings configure the process through environment variables."""
    saved = dict(os.environ)
    yield
    for name in os.environ.keys() - saved.keys():
        del os.environ[name]
    os.environ.update(saved)


@pytest.fixture
def empty_profile(tmp_path_factory):
    """The test has its own data and settings directories."""
    isolate_profile(tmp_path_factory.mktemp("profile"))
    yield
    isolate_profile(_home_directory.name)


@pytest.fixture(scope="session")
def shared():
    """The directory of public databases and networks."""
    if not SHARED_DIRECTORY.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("../shared is absent")
    return SHARED_DIRECTORY


@pytest.fixture(scope="session")
def database(shared):
    """A function that loads a public database once."""
    return cache(lambda name: workbench.load_dataset(shared / "data" / name))


@pytest.fixture(scope="session")
def feature_cache():
    from workbench.features.cache import FeatureCache

    return FeatureCache()


@pytest.fixture(scope="session")
def network(shared):
    """The path of SFace, which the environment already selects."""
    return MODEL_DIRECTORY / "face_recognition_sface_2021dec.onnx"


@pytest.fixture(scope="session")
def second_network(shared):
    """The path of another embedding network."""
    return MODEL_DIRECTORY / "mobilefacenet.onnx"


@pytest.fixture(scope="session")
def detector_directory(tmp_path_factory):
    """A model directory that holds YuNet alone, or nothing without ../shared."""
    directory = tmp_path_factory.mktemp("detector")
    for path in MODEL_DIRECTORY.glob("*yunet*.onnx"):
        shutil.copy(path, directory)
    return directory


@pytest.fixture
def no_network(monkeypatch, detector_directory):
    """No embedding network is available."""
    monkeypatch.setenv("FACE_WORKBENCH_MODELS", str(detector_directory))


@pytest.fixture
def offline(monkeypatch, tmp_path_factory):
    """Neither an embedding network nor YuNet is available."""
    monkeypatch.setenv("FACE_WORKBENCH_MODELS", str(tmp_path_factory.mktemp("models")))


@pytest.fixture(scope="session")
def sample():
    return workbench.load_dataset()


@pytest.fixture(scope="session")
def small_dataset(sample):
    """The first six people of the sample database."""
    return sample.select_rows(range(60))


@pytest.fixture
def dataset_directory(tmp_path):
    from testkit.images import write_people

    return write_people(tmp_path / "faces", {"Ann": 0, "Bob": 1, "Cy": 2})


@pytest.fixture
def camera(monkeypatch):
    from testkit.cameras import SimulatedCamera

    device = SimulatedCamera(monkeypatch)
    yield device
    device.unblock()
