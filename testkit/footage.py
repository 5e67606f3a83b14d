"""Synthetic footage from still images: motion, noise, changing light and compression."""

import cv2
import numpy as np

from workbench.datasets.dataset import create_empty_dataset
from workbench.datasets.sample import load_sample_images
from workbench.video.pipeline import create_aligner
from workbench.video.sources import Frame

FRAME_SIZE = (640, 480)
FRAME_RATE = 30
# Gray portraits by person and image. The first three people also suit the Haar cascade.
PORTRAITS = np.roll(load_sample_images(), -3, axis=0)


def read_photo(path):
    return cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2RGB)


def create_scene(*portraits, height=240):
    """Return an RGB frame with gray 92×112 `portraits` side by side."""
    frame = np.full(FRAME_SIZE[::-1], 60, np.uint8)
    width = round(height * 92 / 112)
    for index, portrait in enumerate(portraits):
        left = round((index + 0.5) * FRAME_SIZE[0] / len(portraits) - width / 2)
        frame[100 : 100 + height, left : left + width] = cv2.resize(portrait, (width, height))
    return cv2.cvtColor(frame, cv2.COLOR_GRAY2RGB)


def create_group(names, image_count=6):
    """Return a dataset of the first people of `PORTRAITS`, aligned as a camera's faces are."""
    aligner, faces, labels = create_aligner(), [], []
    for name, portraits in zip(names, PORTRAITS, strict=False):
        for scene in map(create_scene, portraits[:image_count]):
            for detection in aligner.detect_in_frame(scene)[:1]:
                faces.append(aligner.align_face(scene, detection))
                labels.append(name)
    return create_empty_dataset(aligner.config).add_faces(faces, labels)


def generate_frames(image, frame_count, rng):
    """Yield frames of a hand-held camera that points at `image`."""
    height, width = image.shape[:2]
    phases, gain = rng.uniform(0, 2 * np.pi, 5), rng.uniform(0.8, 1.1)
    noise = rng.standard_normal((height + 64, width + 64, 3), np.float32) * 4
    noise = np.rint(noise + 32).astype(np.uint8)
    frequencies = np.array([3, 2, 4, 3, 2]) / FRAME_RATE
    amplitude = FRAME_SIZE[0] / max(width, FRAME_SIZE[0])
    for index in range(frame_count):
        roll, zoom, shift_x, shift_y, flicker = np.sin(phases + index * frequencies)
        transform = cv2.getRotationMatrix2D(
            (width / 2, height / 2), 4 * amplitude * roll, 1 + 0.05 * amplitude * zoom
        )
        transform[:, 2] += 14 * shift_x, 8 * shift_y
        warped = cv2.warpAffine(image, transform, (width, height), borderMode=cv2.BORDER_REFLECT)
        top, left = rng.integers(64, size=2)
        frame_noise = noise[top : top + height, left : left + width]
        yield cv2.addWeighted(warped, gain + 0.12 * flicker, frame_noise, 1, -32)


def create_clip(images, frames_per_image, seed=0, frame_rate=FRAME_RATE):
    """Return timestamped frames that cut from each of `images` to the next."""
    rng = np.random.default_rng(seed)
    frames = (frame for image in images for frame in generate_frames(image, frames_per_image, rng))
    return [Frame(frame, index / frame_rate) for index, frame in enumerate(frames)]


def write_frames(path, frames):
    """Write RGB `frames` as an MPEG-4 file, and return `path`."""
    writer = None
    for frame in frames:
        if writer is None:
            codec = cv2.VideoWriter.fourcc(*"mp4v")
            writer = cv2.VideoWriter(str(path), codec, FRAME_RATE, frame.shape[1::-1])
        writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
    writer.release()
    return path


def write_video(path, images, frames_per_image, seed=0):
    """Write a video that cuts from each of `images` to the next, and return `path`."""
    rng = np.random.default_rng(seed)
    return write_frames(
        path, (frame for image in images for frame in generate_frames(image, frames_per_image, rng))
    )
