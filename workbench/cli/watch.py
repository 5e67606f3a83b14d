"""The `watch` command: who enters and leaves a camera's view, as JSON Lines."""

import json
import math
import signal
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from workbench.cli import options
from workbench.cli.output import print_notice
from workbench.recognition.recipe import SETTINGS
from workbench.recognition.recognizer import Recognizer
from workbench.utils.errors import WorkbenchError
from workbench.video.analysis import read_frames
from workbench.video.appearances import AppearanceLog
from workbench.video.cameras import RESOLUTIONS, Camera, parse_source
from workbench.video.events import EventDetector
from workbench.video.frame_reader import FrameReader
from workbench.video.pipeline import VideoPipeline, create_tracker
from workbench.video.sources import Frame, FrameSource, VideoFile

_POLL_INTERVAL = 0.1
_RELEASE_TIMEOUT = 3.0
_MAX_LOGGED_APPEARANCES = 1000
_RESOLUTIONS = {f"{width}x{height}": (width, height) for width, height in RESOLUTIONS}


@contextmanager
def _catch_stop_signals() -> Iterator[threading.Event]:
    """Turn Ctrl-C and SIGTERM into an event, so that no line is cut and every exit is printed."""
    stopped = threading.Event()
    is_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main_thread else ()
    handlers = {number: signal.signal(number, lambda *_: stopped.set()) for number in numbers}
    try:
        yield stopped
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _read_file(video: VideoFile, duration: float, stopped: threading.Event) -> Generator[Frame]:
    with closing(read_frames(video)) as frames:
        for frame in frames:
            if stopped.is_set() or frame.time > duration:
                return
            yield frame


def _read_live_source(
    source: FrameSource, duration: float, stopped: threading.Event
) -> Generator[Frame | None]:
    """Yield the newest frames, and None when the source disconnects."""
    reader, deadline, is_connected = FrameReader(source), math.inf, True
    try:
        while not stopped.is_set() and time.monotonic() < deadline:
            if frame := reader.get_frame(_POLL_INTERVAL):
                deadline, is_connected = min(deadline, time.monotonic() + duration), True
                yield frame
            elif reader.status.state == "failed":
                raise WorkbenchError(reader.status.message)
            elif reader.status.state == "lost" and is_connected:
                is_connected = False
                print_notice(reader.status.message)
                yield None
    finally:
        reader.stop()
        reader.join(_RELEASE_TIMEOUT)


def _print_events(detector: EventDetector) -> None:
    for event in detector.collect_events():
        record = {"event": event.kind, "name": event.name, "time": round(event.time, 3)}
        record |= {"track": event.track_id, "score": round(event.score, 4)}
        click.echo(json.dumps(record | {"is_live": event.is_live, "suggestion": event.suggestion}))


@click.command("watch")
@click.argument("model", type=options.PATH)
@click.argument("source_text", metavar="SOURCE")
@click.option("--duration", type=float, metavar="SECONDS", help="Stop after this much footage.")
@click.option("--resolution", type=click.Choice(list(_RESOLUTIONS)), help="A camera's frame size.")
@click.option("--json", is_flag=True, expose_value=False, help="The output is always JSON Lines.")
@options.create_setting_flag(SETTINGS["false_accept"])
@options.runtime_flags
def watch_source(
    model: Path, source_text: str, duration: float | None, resolution: str | None, **flags: Any
) -> None:
    """Print who enters and exits, as JSON Lines.

    SOURCE is a camera index, an RTSP or HTTP URL, or a video file. Ctrl-C ends the command.
    """
    if duration is not None and not duration > 0:
        raise WorkbenchError(f"--duration must be a positive number of seconds; got {duration}.")
    source = parse_source(source_text)
    if resolution and isinstance(source, Camera):
        source = replace(source, resolution=_RESOLUTIONS[resolution])
    elif resolution:
        print_notice("--resolution is ignored: it applies only to a camera.")
    recognizer = Recognizer.load(model)
    if flags.get("false_accept") is not None:
        recognizer = recognizer.with_false_accept(flags["false_accept"])
    for notice in (*recognizer.notices, *recognizer.aligner.get_notices()):
        print_notice(notice)
    log = AppearanceLog(_MAX_LOGGED_APPEARANCES)
    pipeline, detector = VideoPipeline(create_tracker(recognizer), log, source), EventDetector(log)
    with _catch_stop_signals() as stopped:
        frames = (
            _read_file(source, duration or math.inf, stopped)
            if isinstance(source, VideoFile)
            else _read_live_source(source, duration or math.inf, stopped)
        )
        with closing(frames):
            for frame in frames:
                if frame:
                    pipeline.process_frame(frame)
                else:
                    pipeline.finish_tracks()
                _print_events(detector)
        pipeline.finish_tracks()
        _print_events(detector)
