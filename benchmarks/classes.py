"""A class as a teacher checks it: how well its pairs are ranked, and how long a large one takes."""

import json
import random
import zipfile
from collections import defaultdict
from itertools import combinations

import click
import numpy as np
from xopen import xopen

import lshdb
from benchmarks import corpora
from benchmarks.harness import bench, table


def _tasks(file):
    by_task = defaultdict(list)
    with xopen(file) as lines:
        for record in map(json.loads, lines):
            by_task[record["task"]].append(record)
    return by_task


@click.command("class-ranking")
@click.argument("file")
def ranking(file):
    """On IR-Plag, as JSON Lines with task, level and text, beside copydetect. Each task is a class.

    A pair is a true one if both programs are the original or were made from it.
    """
    scores = defaultdict(list)
    with bench() as run:
        for task, records in _tasks(file).items():
            folder = run.folder / str(task)
            paths = [folder / f"student-{number}" / "Main.java" for number in range(len(records))]
            for path, record in zip(paths, records, strict=True):
                path.parent.mkdir(parents=True)
                path.write_text(record["text"])
            pairs = list(combinations(range(len(records)), 2))
            is_true = np.array([all(records[one]["level"] != "independent" for one in pair) for pair in pairs])
            has_original = np.array([any(records[one]["level"] == "original" for one in pair) for pair in pairs])
            for tool, shares in {
                "lshdb": _lshdb(run.db, folder, paths),
                "copydetect": _copydetect(folder, paths),
            }.items():
                both = np.array([(shares[a, b], shares[b, a]) for a, b in pairs])
                for name, score in {"mean": both.mean(axis=1), "larger": both.max(axis=1)}.items():
                    with_original = _area_under_curve(score[has_original], is_true[has_original])
                    scores[tool, name].append([_area_under_curve(score, is_true), with_original])
    table(
        "AUC of a pair's score, as a mean of the classes",
        ["tool", "of the two shares, the", "all pairs", "pairs with the original"],
        [[*names, *(f"{area:.3f}" for area in np.mean(areas, axis=0))] for names, areas in sorted(scores.items())],
    )


def _lshdb(db, folder, paths):
    """For each two programs, the share of the first that the second has."""
    numbers = {str(path.parent.resolve()): number for number, path in enumerate(paths)}
    collection = db.create(folder.name, unit="code", passages=True)
    collection.add(folder, submissions=True)
    shares = np.zeros((len(paths), len(paths)))
    for query, source, share in collection.passages_from(lshdb.read(folder), submissions=True, by_source=True):
        shares[numbers[query], numbers[source]] = share
    return shares


def _copydetect(folder, paths):
    from copydetect import CopyDetector

    detector = CopyDetector(test_dirs=[str(folder)], extensions=["java"], silent=True, autoopen=False)
    detector.run()
    rows = [detector.test_files.index(str(path)) for path in paths]
    columns = [detector.ref_files.index(str(path)) for path in paths]
    return detector.similarity_matrix[np.ix_(rows, columns)][:, :, 0]


def _area_under_curve(scores, is_true):
    return (np.sign(scores[is_true][:, None] - scores[~is_true]).mean() + 1) / 2


@click.command("class")
@click.argument("file")
@click.option("--students", default=300)
def one_class(file, students):
    """A zip of submissions of five files each: essays, and the programs of IR-Plag, which is FILE."""
    chance = random.Random(0)
    essays = (text for _, text in corpora.natural(5 * students, 500, copies=0.1))
    tasks = list(_tasks(file).values())[:5]

    def program(task):
        """It begins with a constant of its own, so that no two are the same."""
        return f"class Id {{ int id = {chance.getrandbits(30)}; }}\n{chance.choice(tasks[task])['text']}"

    classes = {
        "essays of 500 words": ([], "txt", lambda _: next(essays)),
        "programs for five tasks": (["--unit", "code"], "java", program),
    }
    rows = []
    with bench() as run:
        for name, (options, extension, text_for) in classes.items():
            path = run.folder / f"{extension}.zip"
            with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
                for student in range(students):
                    for task in range(5):
                        archive.writestr(f"student-{student}/task-{task}.{extension}", text_for(task))
            check = ["passages", extension, "--from", path, "--submissions"]
            commands = [
                ["add", extension, path, "--submissions", "--passages", *options],
                [*check, "--summary"],
                [*check, "--by-source"],
                [*check, "-o", run.folder / "class.html"],
            ]
            rows.append([name, *(run.command(*command).seconds for command in commands)])
    table(
        f"{students} submissions of five files, in seconds", ["", "add", "--summary", "--by-source", "the page"], rows
    )
