"""Properties of the hypotheses of arbitrary paths and columns. No image is read."""

from hypothesis import given
from hypothesis import strategies as st

from workbench.datasets.label_inference.label_choice import create_hypotheses
from workbench.datasets.listing import Entry, Listing
from workbench.datasets.metadata import create_metadata

WORDS = ["ann", "Ann", "bob", "train", "test", "day1", "1", "02", "IMG", "顔", "%41", "2024-03-01"]
MARKS = ["_", "-", ".", " ", "(", ")", "+", "\udce9"]

texts = st.lists(st.sampled_from(WORDS + MARKS), min_size=1, max_size=4).map("".join)
paths = st.builds(
    lambda parts, suffix: "/".join(parts) + suffix,
    st.lists(texts, min_size=1, max_size=4),
    st.sampled_from([".png", ".JPG", ""]),
)
columns = st.dictionaries(st.sampled_from(["name", "id", "split", "a+b"]), st.sampled_from(WORDS))


@given(st.dictionaries(paths, columns | st.just({}), min_size=1, max_size=8))
def test_every_hypothesis_is_reproduced_by_its_options_and_has_metadata(files):
    entries = [Entry(path, path, None, cells) for path, cells in files.items()]
    listing = Listing("set", "files", entries)
    hypotheses = create_hypotheses(listing)
    assert hypotheses
    for hypothesis in hypotheses:
        assert create_hypotheses(listing, hypothesis.options)[0].labels == hypothesis.labels
        metadata = create_metadata(listing, hypothesis)
        assert len(metadata) == len(entries)
        assert all(value.encode() for fields in metadata for value in fields.values())
