import threading
from types import SimpleNamespace

from workbench.video.appearances import AppearanceLog
from workbench.video.cameras import list_cameras
from workbench.video.worker import RecognitionWorker


def test_frames_are_published_in_order_while_recognition_is_busy(camera):
    frame_times, has_ten_frames, call_count = [], threading.Event(), 0

    def process_frame(frame):
        nonlocal call_count
        if (call_count := call_count + 1) == 2:
            has_ten_frames.wait(30)
        return []

    def on_result(result):
        if result.frame and call_count <= 2:
            frame_times.append(result.frame.time)
        if len(frame_times) >= 10:
            has_ten_frames.set()

    tracker = SimpleNamespace(
        **dict.fromkeys(("recognizer", "aligner", "similarity_model")),
        track_ids=set(),
        process_frame=process_frame,
        set_recognizer=lambda _: None,
        reset=lambda: None,
    )
    worker = RecognitionWorker(list_cameras()[0], AppearanceLog(), on_result, tracker)
    was_published = has_ten_frames.wait(20)
    worker.stop()
    assert worker.join(60)
    assert was_published
    assert frame_times == sorted(frame_times)
