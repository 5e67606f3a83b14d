import pytest

from testkit.images import get_sample_image
from workbench.recognition.loading import import_dataset

NAMES = ("ann", "bob", "cy")


def format_template(template, person, index):
    """Fill a path or list template for image `index` (0 to 3) of `person` (0 to 2)."""
    half = index // 2
    return template.format(
        name=NAMES[person],
        title=NAMES[person].title(),
        full_name=("John_Smith", "John_Lee", "Mary_Ann_Lee")[person],
        number=person + 1,
        index=index + 1,
        row=4 * person + index + 1,
        half=half + 1,
        parity=index % 2 + 1,
        sex=("female", "male", "male")[person],
        team=("red", "blue", "blue")[person],
        partition=("train", "test")[half],
        role=("gallery", "probe")[half],
        site=("lab", "home")[half],
        album=(("rome", "oslo"), ("paris", "lima"), ("bern", "kyiv"))[person][half],
        mood=("happy", "sad", "wink", "sleepy")[index],
        event=("beach", "party", "ski", "zoo")[index],
        one_hot=",".join(str(int(person == other)) for other in range(3)),
    )


class SourceBuilder:
    """Writes three people with four images each, and lists of them, below `root`."""

    samples = tuple((person, index) for person in range(3) for index in range(4))

    def __init__(self, root, cache):
        self.root, self._cache = root, cache
        root.mkdir()

    def format_lines(self, template):
        return [format_template(template, *sample) for sample in self.samples]

    def write_images(self, template, create_image=get_sample_image):
        for sample, name in zip(self.samples, self.format_lines(template), strict=True):
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            create_image(*sample).save(self.root / name, "PNG")
        return self.root

    def write_list(self, heading, template, name="list.csv", encoding="utf-8", newline="\n"):
        lines = [heading] * bool(heading) + self.format_lines(template)
        (self.root / name).write_bytes((newline.join(lines) + newline).encode(encoding))
        return self.root / name

    def get_people(self, template="{name}"):
        return dict.fromkeys(self.format_lines(template), 4)

    def load(self, path=None, **arguments):
        return import_dataset(path or self.root, cache=self._cache, **arguments)


@pytest.fixture
def source(tmp_path, feature_cache):
    return SourceBuilder(tmp_path / "set", feature_cache)
