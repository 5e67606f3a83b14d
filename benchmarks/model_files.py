"""Opening and editing a model of synthetic crops, through the commands."""

import shutil
import subprocess
import sys
from functools import partial

from benchmarks.inputs import SCRATCH_DIRECTORY, write_synthetic_dataset
from benchmarks.measure import create_ratio_row, measure_interleaved, measure_seconds
from testkit.images import write_people


def run_command(*arguments):
    command = [sys.executable, "-m", "workbench", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)


def run():
    small, large = SCRATCH_DIRECTORY / "400.fwm", SCRATCH_DIRECTORY / "4000.fwm"
    run_command("train", write_synthetic_dataset(20), "-o", small)
    train = partial(run_command, "train", write_synthetic_dataset(200), "-o", large)
    training_seconds = measure_seconds(train)
    person = write_people(SCRATCH_DIRECTORY / "added", {"Dana": 0}, image_count=10) / "Dana"
    yield "Work", "Time", "Reference", "Ratio"
    identify = (partial(run_command, "identify", m, person / "0.png") for m in (large, small))
    title = "`identify` one crop: 4,000 images against 400"
    yield create_ratio_row(title, *measure_interleaved(*identify, rounds=5))
    edited = shutil.copy(large, SCRATCH_DIRECTORY / "edited.fwm")
    seconds = measure_seconds(partial(run_command, "people", "add", edited, "Dana", person))
    title = "`people add` of 10 images against `train` on 4,000"
    yield create_ratio_row(title, seconds, training_seconds)
