import pytest

from testkit.footage import create_group
from workbench import Recognizer


@pytest.fixture(params=["network", "offline"])
def networks(request):
    """Run with YuNet and the embedding, and with neither, as on a clone without ../shared."""
    request.getfixturevalue(request.param)
    return request.param


@pytest.fixture(scope="session")
def _recognizers():
    return {}


@pytest.fixture
def recognizer(networks, _recognizers):
    if networks not in _recognizers:
        _recognizers[networks] = Recognizer(create_group(["Ann", "Bob", "Cy"]))
    return _recognizers[networks]
