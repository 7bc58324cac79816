import ast
import subprocess
import sys
import zipfile
from collections import Counter
from pathlib import Path

import networkx
import pytest

import lshdb

ROOT = Path(__file__).parents[1]
# For each package, its parts from the top down. A part imports only from later rows, never from its own.
# Packages that are not listed hold modules of one level, among which there must be no cycle.
LEVELS = {
    "lshdb": [
        "__main__", "cli", "__init__", "aio", "database views", "collection", "cleaning comparing", "jobs",
        "index sources output", "schema", "postgres records", "settings", "sketch formats spool storage",
        "errors results limits spelling threads", "passwords",
    ],
    "lshdb.jobs": ["finding", "syncing cleaning",
                   "adding editing explaining first_load following pair_texts passages reviewing searching tuning",
                   "pipeline", "tasks"],
    "lshdb.index": [
        "checks", "admin", "follow deduplicating", "write", "clusters search",
        "clusters_of_two hot_buckets load_cache reviews snapshots",
        "postings ownership", "reading", "selecting", "claims generations",
    ],
}  # fmt: skip
# The command line calls the public names. Beside them it knows only their vocabulary, and how to print.
OPEN_TO_THE_CLI = {"__init__", "cli", "output", "errors", "results", "formats", "storage", "spelling", "passwords"}
MOST_MODULES = 15


def module_name(file):
    return ".".join(file.relative_to(ROOT).with_suffix("").parts)


def imported_modules(source):
    """Through either form of import, at any depth of the code, and for type annotations too."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), "imports are absolute"
            for alias in node.names:
                parts = [*(node.module.split(".") if isinstance(node, ast.ImportFrom) else []), *alias.name.split(".")]
                while parts and not (
                    ROOT.joinpath(*parts).is_dir() or ROOT.joinpath(*parts).with_suffix(".py").exists()
                ):
                    parts.pop()
                if parts[:1] == ["lshdb"]:
                    yield ".".join([*parts, "__init__"] if ROOT.joinpath(*parts).is_dir() else parts)


def wrong_imports(modules):
    """``modules`` gives the source of each module by its name."""
    siblings = networkx.DiGraph()
    for name, source in modules.items():
        for target in set(imported_modules(source)) - {name}:
            own, other = name.split("."), target.split(".")
            depth = next(at for at, (a, b) in enumerate(zip(own, other, strict=False)) if a != b)
            siblings.add_edge(".".join(own[: depth + 1]), ".".join(other[: depth + 1]))
            rows = {part: at for at, row in enumerate(LEVELS.get(".".join(own[:depth]), [])) for part in row.split()}
            if (rows and rows[own[depth]] >= rows[other[depth]]) or (
                own[1] == "cli" and other[1] not in OPEN_TO_THE_CLI
            ):
                yield f"{name} imports {target}"
    yield from networkx.simple_cycles(siblings)


def test_imports_point_one_way_at_every_level():
    assert list(wrong_imports({module_name(file): file.read_text() for file in (ROOT / "lshdb").rglob("*.py")})) == []


@pytest.mark.parametrize(
    "modules",
    [
        {"lshdb.postgres.connecting.pool": "import lshdb.index.reading"},
        {"lshdb.sketch.minhash": "def late(): import lshdb"},
        {"lshdb.sources.files": "from lshdb.index import reading"},
        {"lshdb.index.reading": "from lshdb.index.write.writing import write"},
        {"lshdb.cli.admin": "from lshdb.postgres import session"},
        {
            "lshdb.sketch.text.words": "from lshdb.sketch import shingles",
            "lshdb.sketch.shingles": "import lshdb.sketch.text.offsets",
        },
    ],
)
def test_a_wrong_import_would_be_noticed(modules):
    assert list(wrong_imports(modules))


def test_no_folder_is_crowded():
    sizes = Counter(file.parent for file in (ROOT / "lshdb").rglob("*.py") if not file.name.startswith("__"))
    assert max(sizes.values()) <= MOST_MODULES


def test_every_public_method_has_a_docstring():
    public = [getattr(lshdb, name) for name in lshdb.__all__]
    for kind in (lshdb.Database, lshdb.Collection, lshdb.PrivateServer):
        public += [value for name, value in vars(kind).items() if not name.startswith("_")]
    assert [thing for thing in public if not thing.__doc__] == []


def test_the_wheel_works_outside_the_checkout(empty_url, tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path)
    program = """import sys, lshdb
news = lshdb.connect(sys.argv[1]).create("news")
news.add(lshdb.read(sys.argv[2]))
news.report("report.html")
print(lshdb.__file__, len(list(news.pairs())))"""
    command = [sys.executable, "-c", program, empty_url, ROOT / "examples" / "news.jsonl"]
    done = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True)
    assert done.stdout.split() == [str(tmp_path / "lshdb" / "__init__.py"), "6"]


def test_make_installs_no_postgresql_where_there_is_one(tmp_path):
    (tmp_path / ".venv").symlink_to(sys.prefix)
    check = subprocess.run([ROOT / "scripts/require.sh", "postgresql"], cwd=tmp_path, capture_output=True, text=True)
    assert (check.returncode, check.stdout) == (0, "")


def test_a_query_does_not_wait_for_the_file_readers_to_be_imported():
    program = "import sys, lshdb.cli, lshdb.database; print(*sys.modules)"
    imported = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "lshdb.collection" in imported
    assert "lshdb.sources.files" not in imported
