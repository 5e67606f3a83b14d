"""From video frames to names, beside OpenCV's own loop on every frame with the same networks."""

import time

import cv2
import numpy as np

from benchmarks.inputs import SCRATCH_DIRECTORY, SHARED_DIRECTORY
from benchmarks.measure import RATIO_HEADING, create_ratio_row, measure_interleaved
from benchmarks.photos import OpenCVLoop
from testkit import footage
from workbench import Recognizer, load_dataset
from workbench.features.embedding import get_embedding_extractor
from workbench.video.analysis import find_appearances, read_frames
from workbench.video.sources import VideoFile

CLIP_DIRECTORY = SHARED_DIRECTORY / "data/video"
ENROLLMENT_CLIPS = ("p1/again", "p3/book", "p4/eat")
SINGLE_CLIPS = ("p1/help", "p2/milk", "p3/learn", "p4/night")
TRIPLE_CLIPS = ("p1/yes", "p3/walk", "p4/sister")
CROWD_SIZE, CROWD_GRID, CROWD_SECONDS = (1920, 1080), (4, 3), 4
CROWD_FACE_WIDTHS = (50, 100)


def read_clip(name):
    return [frame.image for frame in read_frames(VideoFile(CLIP_DIRECTORY / f"{name}.mkv"))]


def write_enrollment_photos():
    """Write five frames of each enrolment clip, which both sides enrol."""
    paths = []
    for clip in ENROLLMENT_CLIPS:
        frames, directory = read_clip(clip), SCRATCH_DIRECTORY / "video-people" / clip[:2]
        directory.mkdir(parents=True, exist_ok=True)
        for index, frame in enumerate(frames[:: len(frames) // 5][:5]):
            paths.append(directory / f"burst-{clip[:2]}-{index}.png")
            cv2.imwrite(str(paths[-1]), cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
    return paths


def write_triple_video():
    """Write the middle thirds of three real clips side by side, at 640×480."""
    strips = [
        [frame[:, left : left + width] for frame in read_clip(clip)]
        for clip, left, width in zip(TRIPLE_CLIPS, (200, 200, 196), (213, 214, 213), strict=True)
    ]
    frames = map(np.hstack, zip(*strips, strict=False))
    return footage.write_frames(SCRATCH_DIRECTORY / "three.mp4", frames)


def run_opencv_loop(loop, paths):
    """Decode and identify every frame; return the number of frames."""
    frame_count = 0
    for path in paths:
        capture = cv2.VideoCapture(str(path))
        while (image := capture.read()[1]) is not None:
            loop.identify(image)
            frame_count += 1
        capture.release()
    return frame_count


def compare_speed(title, recognizer, loop, paths, rounds):
    names, frame_counts = [], []

    def run_workbench():
        found = (find_appearances(recognizer, VideoFile(path)) for path in paths)
        names[:] = [each.name or "unknown" for appearances in found for each in appearances]

    seconds = measure_interleaved(
        run_workbench, lambda: frame_counts.append(run_opencv_loop(loop, paths)), rounds=rounds
    )
    title = f"{title} (appearances: {', '.join(sorted(names))})"
    return create_ratio_row(title, *np.divide(seconds, frame_counts[0]))


def create_crowd():
    """Return a recognizer of 12 Georgia Tech people, and a video of another photo of each."""
    people = sorted((SHARED_DIRECTORY / "data/gt").iterdir())[: np.prod(CROWD_GRID)]
    photos = [sorted(person.glob("*.jpg")) for person in people]
    list_path = SCRATCH_DIRECTORY / "crowd.csv"
    lines = (f"{path};{path.parent.name}\n" for paths in photos for path in paths[:5])
    list_path.write_text("".join(lines), "utf-8")
    recognizer = Recognizer(load_dataset(list_path))
    canvas = np.full((*CROWD_SIZE[::-1], 3), 110, np.uint8)
    cell_size = np.array(CROWD_SIZE) // CROWD_GRID
    cell_centers = {}
    for index, width in enumerate(np.linspace(*CROWD_FACE_WIDTHS, len(people))):
        photo = footage.read_photo(photos[index][-1])
        scale = width / recognizer.aligner.detect_faces(photo)[0].box[2]
        tile = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        tile = tile[: cell_size[1], : cell_size[0]]
        center = (np.array(divmod(index, CROWD_GRID[0])[::-1]) + 0.5) * cell_size
        left, top = (center - np.array(tile.shape[1::-1]) / 2).astype(int)
        canvas[top : top + tile.shape[0], left : left + tile.shape[1]] = tile
        cell_centers[people[index].name] = center
    frame_count = CROWD_SECONDS * footage.FRAME_RATE
    path = footage.write_video(SCRATCH_DIRECTORY / "crowd.mp4", [canvas], frame_count)
    return recognizer, VideoFile(path), cell_centers, cell_size


def measure_crowd():
    recognizer, video, cell_centers, cell_size = create_crowd()
    named_at, frame_count = {}, 0

    def on_frame(frame, faces):
        nonlocal frame_count
        frame_count += 1
        # A name counts once both the video and the computation have reached its frame.
        elapsed = max(frame.time, time.perf_counter() - started)
        for face in faces:
            if face.name and (abs(face.box[:2] - cell_centers[face.name]) < cell_size / 2).all():
                named_at.setdefault(face.name, elapsed)

    started = time.perf_counter()
    appearances = find_appearances(recognizer, video, on_frame)
    frame_rate = frame_count / (time.perf_counter() - started)
    return (
        f"1920×1080, 12 faces 50 to 100 pixels wide ({get_embedding_extractor().name})",
        sum(seconds <= 2 for seconds in named_at.values()),
        f"{max(named_at.values()):.2f} s",
        len(appearances),
        f"{frame_rate:.0f}",
    )


def run(rounds=3):
    paths = write_enrollment_photos()
    recognizer, loop = Recognizer(paths[0].parents[1]), OpenCVLoop(paths)
    singles = [CLIP_DIRECTORY / f"{clip}.mkv" for clip in SINGLE_CLIPS]
    yield RATIO_HEADING
    for title, videos in (("one face", singles), ("three faces", [write_triple_video()])):
        title = f"One 640×480 frame of real video with {title}, decoding included"
        yield compare_speed(title, recognizer, loop, videos, rounds)
    yield ()
    yield "Video", "Named within 2 s", "Last named at", "Appearances", "Frames a second"
    yield measure_crowd()
