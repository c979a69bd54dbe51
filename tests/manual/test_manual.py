"""The manual's commands work, its outputs are real, and its links and tables are current."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import torchrun
from tests.manual import tables

ROOT = Path(__file__).parents[2]
GUIDE = sorted((ROOT / "docs/guide").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
PROGRAMS = {"pipetui": "pipetui", "torchrun": "torch.distributed.run"}


def examples_in(page):
    """Each command, the output that is shown for it, and whether that was measured."""
    for mark, block in re.findall(r"```console( measured)?\n(.*?)```", page.read_text(), re.S):
        for example in re.split(r"^\$ ", block, flags=re.M)[1:]:
            command, _, shown = example.partition("\n")
            yield command, shown, bool(mark)


def output_of(command, folder):
    program, *words = shlex.split(command, comments=True)
    if words[0] == "plan":
        words.append("--time-limit=0")  # or a busy machine would cut the search short
    meeting = {"PET_MASTER_ADDR": "127.0.0.1", "PET_MASTER_PORT": str(torchrun.free_port())}
    result = subprocess.run(
        [sys.executable, "-m", PROGRAMS[program], *words],
        cwd=folder,
        env={**os.environ, **torchrun.ENVIRONMENT, **meeting, "COLUMNS": "100"},
        capture_output=True,
        text=True,
    )
    assert bool(result.returncode) == command.endswith("# fails"), result.stderr
    lines = (result.stdout or result.stderr).splitlines()
    return "".join(f"{line.rstrip()}\n" for line in lines)


@pytest.mark.slow
@pytest.mark.parametrize("page", GUIDE, ids=lambda page: page.stem)
def test_a_guides_commands_give_what_it_shows(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    examples = list(examples_in(page))
    assert examples and "![" in page.read_text()
    for command, shown, is_measured in examples:
        if command.startswith("cat "):
            (tmp_path / command.removeprefix("cat ")).write_text(shown)
            continue
        output = output_of(command, tmp_path)
        if not is_measured:
            pattern = r"(?:.*\n)*".join(map(re.escape, shown.split("...\n")))
            assert re.fullmatch(pattern, output), f"{command}\n{output}"


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors_in(target)), (path, anchor)


def test_the_tables_of_settings_are_those_of_the_fields():
    assert tables.PAGE.read_text() == tables.generated(), "Run make docs."
