"""The `watch` command: who enters and leaves a camera's view, as JSON Lines."""

import json
import math
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import click

from workbench.attendance.recording import MeetingRecorder
from workbench.attendance.register import get_today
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
from workbench.video.sources import Frame, FrameSource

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


def _read_source(
    source: FrameSource, duration: float, stopped: threading.Event
) -> Generator[Frame | None]:
    """Yield every frame of a video or the newest of a live source; None when it disconnects."""
    if source.is_live:
        yield from _read_live_source(source, duration, stopped)
    if not source.is_live:  # Opening a URL can show that it is a file's.
        with closing(read_frames(source)) as frames:
            yield from takewhile(
                lambda each: each.time <= duration and not stopped.is_set(), frames
            )


def _read_live_source(
    source: FrameSource, duration: float, stopped: threading.Event
) -> Generator[Frame | None]:
    reader, deadline, messages = FrameReader(source), math.inf, {""}
    try:
        while not stopped.is_set() and time.monotonic() < deadline:
            frame, status = reader.get_frame(_POLL_INTERVAL), reader.status
            if not source.is_live:
                return
            if status.state == "failed":
                raise WorkbenchError(status.message)
            if status.state != "opening" and status.message not in messages:
                messages.add(status.message)
                print_notice(status.message)
            if frame:
                deadline = min(deadline, time.monotonic() + duration)
                messages = {"", reader.running_status.message}
            if frame or status.state == "lost":
                yield frame
    finally:
        reader.stop()
        reader.join(_RELEASE_TIMEOUT)


def _follow_source(
    pipeline: VideoPipeline, duration: float, on_update: Callable[[], object]
) -> None:
    """Call `on_update` after every frame, and once more after the tracks have ended."""
    with (
        _catch_stop_signals() as stopped,
        closing(_read_source(pipeline.source, duration, stopped)) as frames,
    ):
        try:
            for frame in frames:
                if frame:
                    pipeline.process_frame(frame)
                else:
                    pipeline.finish_tracks()
                on_update()
        finally:
            pipeline.finish_tracks()
            on_update()


def _print_events(detector: EventDetector) -> None:
    for kind, event_time, each in detector.collect_events():
        record = {"event": kind, "name": each.name, "time": round(event_time, 3)}
        record |= {"track": each.track_id, "score": round(each.score, 4)}
        click.echo(json.dumps(record | {"is_live": each.is_live, "suggestion": each.suggestion}))


@click.command("watch")
@click.argument("model", type=options.PATH)
@click.argument("source_text", metavar="SOURCE")
@click.option("--duration", type=float, metavar="SECONDS", help="Stop after this much footage.")
@click.option("--resolution", type=click.Choice(list(_RESOLUTIONS)), help="A camera's frame size.")
@click.option("--meeting", "title", metavar="TITLE", help="Record attendance under this title.")
@click.option("--json", is_flag=True, expose_value=False, help="The output is always JSON Lines.")
@options.create_setting_flag(SETTINGS["false_accept"])
@options.runtime_flags
def watch_source(
    model: Path,
    source_text: str,
    duration: float | None,
    resolution: str | None,
    title: str | None,
    **flags: Any,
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
    tracker, log = create_tracker(recognizer), AppearanceLog(_MAX_LOGGED_APPEARANCES)
    for notice in (*recognizer.notices, *recognizer.aligner.get_notices(), *tracker.notices):
        print_notice(notice)
    pipeline, detector = VideoPipeline(tracker, log, source), EventDetector(log)
    recorder = None if title is None else MeetingRecorder(model, title, recognizer.dataset, log)
    if recorder and recorder.meeting.date != get_today():
        print_notice(f"Adding to {recorder.meeting.describe()}; a new day needs a new title.")

    def publish_changes() -> None:
        if recorder:
            recorder.update()
        _print_events(detector)

    _follow_source(pipeline, duration or math.inf, publish_changes)
    if recorder:
        recorder.save()
