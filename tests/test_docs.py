"""The examples in the docs run, page by page, in a directory that holds the files they name."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from testkit.footage import create_scene, write_video
from testkit.images import create_photo, get_sample_image, write_people
from workbench.datasets.sample import load_sample_images

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SHARED_INPUTS = {"yaleb": "yaleb", "lfw": "lfw", "pairs.txt": "lfw-pairs.txt"}

# One process per page, because examples register plug-ins.
RUN_COMMAND = """
from workbench.cli.main import run_command_line
assert run_command_line(None, {arguments!r}) == 0, {arguments!r}
"""


def find_examples(page):
    pattern = r"^```(python|console)\n(.*?)^```"
    return re.findall(pattern, page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(find_examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, dataset_directory, tmp_path, request):
    shutil.copytree(ROOT / "resources", tmp_path, dirs_exist_ok=True)
    write_people(tmp_path, {"dana": 3})
    create_photo(get_sample_image(1, 6)).save(tmp_path / "photo.jpg")
    write_video(tmp_path / "clip.mp4", [create_scene(load_sample_images()[0, 6])], 10)
    statements = [f"import sys; sys.path.insert(0, {str(ROOT)!r})"]
    for language, text in find_examples(page):
        if language == "python":
            statements.append(f"exec({text!r}, {{}})")
            continue
        for line in text.replace("\\\n", "").splitlines():
            program, *arguments = shlex.split(line, comments=True)
            assert program == "face-workbench"
            statements.append(RUN_COMMAND.format(arguments=arguments))
    script = "\n".join(statements)
    for name, shared_name in SHARED_INPUTS.items():
        if re.search(rf"""['"]{name}['"]""", script):
            (tmp_path / name).symlink_to(request.getfixturevalue("shared") / "data" / shared_name)
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("script", "page"), [("settings_table", "commands.md"), ("api_reference", "api.md")]
)
def test_generated_text_is_current(script, page):
    command = [sys.executable, "-m", f"scripts.{script}"]
    generated = subprocess.check_output(command, cwd=ROOT, text=True)
    assert generated in (ROOT / "docs" / page).read_text("utf-8")


def get_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_has_a_target(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in get_anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
