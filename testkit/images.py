"""Small datasets made from the sample database."""

from functools import cache

from PIL import Image

from workbench import load_dataset

_load_sample = cache(load_dataset)


def get_sample_image(person, index=0):
    """Return one grey 92×112 image of the sample database."""
    return Image.fromarray(_load_sample().faces[10 * person + index].portrait[..., 0])


def create_photo(*images, size=(640, 480), scale=2):
    """Paste `images` side by side on a plain background, so that they have to be detected."""
    canvas = Image.new("L", size, 50)
    for index, image in enumerate(images):
        factor = scale / (1 + index / 3)
        resized = image.resize((round(92 * factor), round(112 * factor)))
        canvas.paste(resized, (60 + 300 * index, 110))
    return canvas


def write_people(directory, people, image_count=4, create_image=get_sample_image):
    """Write person directories; `people` maps their names to indices of sample people."""
    for name, person in people.items():
        (directory / name).mkdir(parents=True, exist_ok=True)
        for index in range(image_count):
            create_image(person, index).save(directory / name / f"{index}.png")
    return directory
