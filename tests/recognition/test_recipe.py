import json
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench import Recipe, WorkbenchError
from workbench.methods.registry import METHODS
from workbench.recognition.recipe import PRESETS, SETTINGS

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda values: st.lists(values, max_size=2),
    max_leaves=3,
)


@pytest.mark.parametrize("recipe", [recipe for _, recipe in PRESETS.values()], ids=list(PRESETS))
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_recipe_loads_in_any_editor_encoding(tmp_path, recipe, encoding):
    recipe.save(path := tmp_path / "recipe.json")
    path.write_text(path.read_text(), encoding, newline="\r\n")
    assert Recipe.load(path) == recipe == pickle.loads(pickle.dumps(recipe))


def test_every_setting_of_a_format_1_recipe_is_kept(shared):
    path = shared / "fixtures" / "v1-recipe.json"
    expected = json.loads(path.read_text())
    del expected["version"]
    assert Recipe.load(path).as_dict() == expected | {
        "preprocess": "none",
        "image_size": None,
        "normalize": False,
    }


@given(
    st.binary(max_size=30)
    | st.dictionaries(st.sampled_from([*SETTINGS, "version", "self"]), json_values, max_size=3)
)
def test_any_file_loads_or_raises_a_workbench_error(tmp_path, content):
    path = tmp_path / "recipe.json"
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    try:
        assert hasattr(Recipe.load(path).create_estimator(), "fit")
    except WorkbenchError as error:
        assert "recipe.json is not a usable recipe" in str(error)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"method": "dcv", "degree": 3}', "DCV has no setting 'degree'"),
        ('{"degree": 2, "degree": 3}', "'degree' two different values"),
        ('{"degree": NaN}', "degree must be"),
        ('{"version": "2"}', "version must be a number"),
        ("", "it is empty"),
        ('{"version": 3}', "update Face Workbench"),
        ('{"image_size": "4x4"}', "image_size must be"),
        ('{"method": "svm"}', "--plugin FILE"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(tmp_path, text, message):
    (tmp_path / "recipe.json").write_text(text)
    with pytest.raises(WorkbenchError, match=message):
        Recipe.load(tmp_path / "recipe.json")


def test_changed_parameters_carry_over_within_a_family_only():
    recipe = Recipe(kernel="poly", n_components=7)
    expected = Recipe(method="kpca-lda", kernel="poly", n_components=7)
    assert recipe.changed(method="kpca-lda") == expected
    assert recipe.changed(method="kica") == Recipe(method="kica")


@pytest.mark.parametrize("method", METHODS)
def test_switching_the_method_gives_its_own_defaults(method):
    assert Recipe().changed(method=method) == Recipe(method=method)


def test_choices_in_a_file_ignore_letter_case(tmp_path):
    (tmp_path / "r.json").write_text('{"method": "DCV", "features": "Wavelet "}')
    assert Recipe.load(tmp_path / "r.json") == Recipe(method="dcv", features="wavelet")


def test_both_spellings_of_an_image_size_are_equal():
    assert Recipe(image_size=(23, 28)) == Recipe(image_size="23X28")
    assert Recipe(image_size="23x28").image_dimensions == (23, 28)
