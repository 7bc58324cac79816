import re
import shutil
from pathlib import Path

import psycopg
import pytest

import lshdb
from lshdb import cli
from tests import examples

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", list(filter(examples.blocks, PAGES)), ids=lambda page: page.name)
def test_the_examples_of_a_page_run(page, request, tmp_path, monkeypatch):
    url = request.getfixturevalue("empty_url" if page.name == "runbooks.md" else "url")  # It ends by uninstalling.
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LSHDB_DB", url)
    with psycopg.connect(url, autocommit=True) as connection:
        for language, block in examples.blocks(page):
            if language == "console":
                for command, shown in examples.commands(block):
                    assert examples.transcript(command).split() == shown.split(), command
            elif language == "python":
                exec(block, {})
            else:
                cursor = connection.execute(block)
                while cursor.nextset():
                    pass
                first = cursor.fetchone()
                assert first
                if expected := re.search("-- first row: (.*)", block):
                    assert " | ".join(map(str, first)) == expected[1]


def test_every_command_and_option_is_in_the_reference():
    reference = (ROOT / "docs" / "cli.md").read_text()
    for name, command in cli.commands.commands.items():
        assert f"`{name}" in reference
        options = [option for parameter in command.params for option in parameter.opts + parameter.secondary_opts]
        assert [option for option in options if option.startswith("--") and option not in reference] == []


def test_every_public_name_is_in_the_reference():
    reference = (ROOT / "docs" / "python.md").read_text()
    names = [*lshdb.__all__, *vars(lshdb.Database), *vars(lshdb.Collection)]
    assert [name for name in names if not name.startswith("_") and name.lower() not in reference.lower()] == []
    assert all(getattr(lshdb, name) for name in lshdb.__all__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w./-]+)(?:#([\w-]+))?\)", page.read_text()):
        assert (page.parent / target).exists()
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in (page.parent / target).read_text().lower()
