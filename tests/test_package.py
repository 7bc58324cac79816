import ast
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
# A module may import from its own layer and from later ones, but not from a sibling package.
LAYERS = [
    {"__main__", "cli"},
    {"__init__", "database", "collection", "comparing", "views"},
    {"intake", "ids", "guards", "pipeline", "updating", "gate", "querying", "follower", "tuning", "report"},
    {"store", "sources", "output"},
    {"schema"},
    {"postgres"},
    {"settings", "entries", "results", "errors", "limits", "formats", "spool", "passwords", "spelling"},
    {"sketch"},
]


def imported_parts(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "lshdb":
            yield from (f"{node.module}.{name.name}".split(".")[1] for name in node.names)


def test_imports_point_one_way():
    depth = {part: at for at, layer in enumerate(LAYERS) for part in layer}
    for file in (ROOT / "lshdb").rglob("*.py"):
        own = Path(file.relative_to(ROOT / "lshdb").parts[0]).stem
        for part in set(imported_parts(file)) - {own}:
            assert depth.get(part, 1) >= depth[own], f"{file} imports {part}"
            assert not {own, part} <= LAYERS[3], f"{file} imports {part}"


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
