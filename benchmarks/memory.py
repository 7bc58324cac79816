"""Peak memory on the largest inputs: one document at the limit, and many long rows."""

import click
import numpy as np

from benchmarks import corpora
from benchmarks.harness import bench, table


def _documents(size):
    """By name, the bytes and the options of ``add``. Nothing repeats, so every shingle is distinct."""
    generator = np.random.default_rng(0)
    words = " ".join(corpora.random_words(generator, size // 4)).encode()[:size]
    han = generator.integers(0x4E00, 0x9FA5, size // 3, np.uint32).tobytes().decode("utf-32-le").encode()
    return {
        "words": (words, []),
        "words and an emoji": ("😀".encode() + words[4:], []),
        "Chinese": (han, []),
        "one word": (b"a" * size, []),
        "Chinese, --passages": (han, ["--passages"]),
        "words, --passages": (words, ["--passages"]),
        "words, --unit char": (words, ["--unit", "char"]),
        "words, --unit item": (words, ["--unit", "item"]),
        "distinct items": (" ".join(map(str, range(10**7, 10**7 + size // 11))).encode(), ["--unit", "item"]),
        "random, --unit byte": (generator.bytes(size), ["--unit", "byte"]),
    }


@click.command("memory")
@click.option("--mebibytes", default=63, help="Of the one document.")
@click.option("--only", help="The part of an input's name.")
def main(mebibytes, only):
    """One very long document in each unit, and 200 rows of 2 MB through each way in."""
    rows = []
    with bench() as run:
        for name, (content, options) in _documents(mebibytes << 20).items():
            if not only or only in name:
                (path := run.folder / "document.txt").write_bytes(content)
                rows.append((f"{mebibytes} MiB of {name}", *run.command("add", "one", path, *options)))
                run.db.drop("one")
        if not only or only in "rows":
            run.db.sql("CREATE TABLE long_rows (id integer PRIMARY KEY, text text)")
            generator = np.random.default_rng(1)
            for number in range(200):
                text = " ".join(corpora.random_words(generator, 400_000))[:2_000_000]
                run.db.sql(f"INSERT INTO long_rows VALUES ({number}, '{text}')")
            commands = {
                "follow": ("follow", "followed", "--table", "long_rows", "--once"),
                "--source-db": ("add", "read", "--source-db", run.url, "--query", "SELECT * FROM long_rows"),
                "check": ("check", "followed"),
                "rebuild": ("rebuild", "read"),
            }
            rows += [(f"200 rows of 2 MB, {name}", *run.command(*command)) for name, command in commands.items()]
    table("The whole process", ["input", "seconds", "peak MB"], rows)
