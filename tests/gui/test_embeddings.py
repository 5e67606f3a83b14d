"""The embedding network in the window: its choice, its download, and doing without it."""

import hashlib
import os
import threading
from types import SimpleNamespace

import pytest

from testkit.driver import wait_until
from testkit.images import create_photo, get_sample_image, write_people
from testkit.servers import send_response, serve_http
from workbench.features import embedding
from workbench.utils.downloads import HubFile


@pytest.fixture
def photo_directory(network, tmp_path):
    def create_image(person, index):
        return create_photo(get_sample_image(person, index))

    return write_people(tmp_path / "photos", {"Ann": 0, "Bob": 1, "Cy": 2}, 3, create_image)


@pytest.fixture
def hub(network, no_network, monkeypatch, tmp_path):
    """A loopback hub that serves the test network as the default one, as `hub.behavior` says."""
    content = network.read_bytes()
    file = HubFile("owner/net", "net.onnx", hashlib.sha256(content).hexdigest(), len(content))

    def handle_request(request):
        if server.behavior == "refuse":
            send_response(request, 403)
        elif server.behavior == "stall":
            send_response(request, body=content[: 2**20], headers={"Content-Length": len(content)})
            server.released.wait()
        else:
            send_response(request, body=content)

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with serve_http(handle_request) as server:
        server.behavior, server.released = "serve", threading.Event()
        # With SFace's checksum, the test network would be given SFace's input range.
        monkeypatch.setattr(
            embedding, "SFACE_FILE", SimpleNamespace(sha256="", get_path=file.get_path)
        )
        monkeypatch.setenv("HF_ENDPOINT", f"http://{server.address}")
        monkeypatch.setenv("HF_HUB_OFFLINE", "0")
        monkeypatch.setenv("FACE_WORKBENCH_CACHE", str(tmp_path / "cache"))
        yield server
        server.released.set()


def test_the_resolved_features_and_network_are_shown_and_stored(
    create_ui, photo_directory, tmp_path
):
    ui = create_ui(photo_directory)
    assert ui.find_widget("Features").currentText() == "Auto: Fused"
    network_path = embedding.get_embedding_model()
    title = ui.window.action_bars.actions["embedding_model"].text()
    assert f"({network_path.name if network_path else 'SFace'})" in title
    ui.queue_answers(tmp_path / "m")
    ui.trigger_menu("File", "Save model as")
    ui.trigger_menu("File", "Open the sample")
    assert ui.find_widget("Features").currentText() == "Auto: Gabor"
    ui.open_path(tmp_path / "m.fwm")
    assert ui.state.current_recognizer.recipe.features == "fused"
    assert ui.find_widget("Features").currentText() == "Auto: Fused"
    assert not ui.window.isWindowModified()


def test_the_first_start_downloads_nothing(hub, create_ui):
    ui = create_ui()
    assert (hub.requested_paths, ui.get_message()) == ([], "")


def test_a_failed_download_gives_its_cause_and_retry_recovers(hub, create_ui, photo_directory):
    hub.behavior = "refuse"
    ui = create_ui(photo_directory)
    assert ui.find_widget("Features").currentText() == "Auto: Gabor"
    assert "403" in ui.get_message()
    ui.click_button("Retry")
    assert (len(hub.requested_paths), "403" in ui.get_message()) == (2, True)
    hub.behavior = "serve"
    ui.click_button("Retry")
    assert (ui.state.trial.recipe.features, ui.get_message()) == ("fused", "")


def test_a_download_shows_progress_and_can_be_cancelled(hub, create_ui, dataset_directory):
    hub.behavior = "stall"
    ui = create_ui(dataset_directory)
    trial = ui.state.trial
    ui.select_option("Features", "Deep", wait=False)
    wait_until(lambda: any("Downloading" in each.text() for each in ui.find_widgets("Activity")))
    wait_until(lambda: 0 < ui.find_widget("Progress").value() < 1000)
    ui.click_button("Cancel")
    hub.released.set()
    assert (ui.state.trial, ui.get_message()) == (trial, "")
    assert ui.find_widgets("Stale marker")


def test_deep_features_without_a_network_give_the_cause_and_retry(no_network, ui):
    ui.select_option("Features", "Deep")
    assert "HF_HUB_OFFLINE is set" in ui.get_message()
    assert ui.find_widgets("Retry")


def test_a_chosen_network_is_validated_used_and_remembered(
    network, no_network, create_ui, photo_directory, tmp_path
):
    ui = create_ui(photo_directory)
    (tmp_path / "broken.onnx").write_bytes(b"not a network")
    ui.queue_answers(tmp_path / "broken.onnx")
    ui.trigger_menu("Settings", "Embedding model")
    assert "broken.onnx" in ui.get_message()
    assert embedding.get_embedding_model() is None
    ui.queue_answers(network)
    ui.trigger_menu("Settings", "Embedding model")
    assert (ui.state.trial.recipe.features, ui.get_message()) == ("fused", "")
    ui.close()
    embedding.set_embedding_model(None)
    assert create_ui().state.trial.recipe.features == "fused"
