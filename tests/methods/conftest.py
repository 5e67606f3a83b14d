import pytest

from workbench.methods import registry


@pytest.fixture
def register_plugin():
    """A function that registers a factory as the method "plugin" for one test."""
    yield lambda factory: registry.register_method("plugin", factory)
    registry.unregister_method("plugin")
