from pathlib import Path
from unittest.mock import patch

from workbench.app.annotation import _choose_output_paths


def test_each_of_a_thousand_equal_file_names_costs_a_constant_number_of_lookups(tmp_path):
    paths = [tmp_path / str(index) / "photo.jpg" for index in range(1000)]
    with patch.object(Path, "resolve", autospec=True, side_effect=Path.absolute) as resolve:
        output_paths = _choose_output_paths(paths, tmp_path)
    assert len(set(output_paths)) == len(paths)
    assert resolve.call_count <= 3 * len(paths)
