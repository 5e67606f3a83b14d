"""The same jobs through Python, the commands and the window, on 400 synthetic photos.

Python and the window keep their feature cache from job to job. Each command starts a new process,
and so includes starting Python and loading the photos.
"""

import subprocess
import sys
import time
from contextlib import suppress
from functools import partial

import psutil

from benchmarks.driving import measure_action, open_window
from benchmarks.inputs import SCRATCH_DIRECTORY, write_synthetic_dataset
from benchmarks.measure import format_seconds, measure_seconds
from workbench import Recipe, Recognizer, compare_recipes, evaluate_recipe, load_dataset
from workbench.detection.cache import clear_cache
from workbench.evaluation.recipe_sets import create_method_recipes
from workbench.features.cache import FeatureCache

PERSON_COUNT, PROBE_COUNT = 20, 100
EVALUATE = "Open, train and test KDCV"
COMPARE = "Compare the five methods"
SAVE = "Train on all and save"
IDENTIFY = f"Identify {PROBE_COUNT} photos"
MODEL_PATH = SCRATCH_DIRECTORY / "model.fwm"


def measure_python(directory, probes):
    clear_cache()
    cache, start_time = FeatureCache(), time.perf_counter()
    dataset = load_dataset(directory, cache=cache)
    evaluate_recipe(dataset, Recipe(), repeats=1, cache=cache)
    times = {EVALUATE: time.perf_counter() - start_time}
    jobs = {
        COMPARE: lambda: compare_recipes(
            dataset, create_method_recipes(Recipe()), repeats=1, cache=cache
        ),
        SAVE: lambda: Recognizer(dataset, cache=cache).save(MODEL_PATH),
        IDENTIFY: lambda: list(map(Recognizer.load(MODEL_PATH).identify, probes)),
    }
    return times | {title: measure_seconds(job) for title, job in jobs.items()}


def measure_command(*arguments):
    """Return the command's seconds and peak resident MiB."""
    start_time, peak_memory = time.perf_counter(), 0
    command = [sys.executable, "-m", "workbench", *map(str, arguments)]
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak_memory = max(peak_memory, process.memory_info().rss / 2**20)
            time.sleep(0.01)
    assert process.returncode == 0, command
    return time.perf_counter() - start_time, peak_memory


def measure_commands(directory, probes):
    clear_cache()
    return {
        EVALUATE: measure_command("evaluate", directory, "--repeats", 1),
        COMPARE: measure_command("compare", directory, "--repeats", 1),
        SAVE: measure_command("train", directory, "-o", MODEL_PATH),
        IDENTIFY: measure_command("identify", MODEL_PATH, *probes),
    }


def measure_window(directory, probes):
    """Return the seconds and the longest stall of each job."""
    clear_cache()
    with open_window() as ui:

        def save_model():
            ui.queue_answers(SCRATCH_DIRECTORY / "window.fwm")
            ui.trigger_menu("File", "Save model as", wait=False)

        actions = {
            EVALUATE: partial(ui.drop_paths, directory, wait=False),
            COMPARE: partial(ui.window.show_page, "side-by-side"),
            SAVE: save_model,
            IDENTIFY: partial(ui.drop_paths, *probes, wait=False),
        }
        return {title: measure_action(ui, action) for title, action in actions.items()}


def run():
    yield "Job", "Python", "Command", "Window", "Window's longest stall", "Command's peak MiB"
    directory = write_synthetic_dataset(PERSON_COUNT, photos=True)
    paths = sorted(directory.glob("*/*"))
    probes = paths[:: len(paths) // PROBE_COUNT]
    window = measure_window(directory, probes)
    python, commands = measure_python(directory, probes), measure_commands(directory, probes)
    for title, (command_seconds, peak_memory) in commands.items():
        times = python[title], command_seconds, *window[title]
        yield title, *map(format_seconds, times), f"{peak_memory:,.0f}"
