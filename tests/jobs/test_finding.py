"""``find``, which needs no database."""

import csv
import json
import os
import shutil
import sys
from email.message import EmailMessage
from itertools import combinations
from pathlib import Path

import docx
import networkx
import pptx
import pytest

import lshdb
from lshdb import cli
from tests import examples, oracle
from tests.oracle import sentence, write_files
from tests.sources.test_folders import write_pdf
from tests.sources.test_office import odt_with


@pytest.fixture(autouse=True)
def no_database(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LSHDB_DB", str(tmp_path / "never-made"))
    monkeypatch.setenv("LSHDB_PG_BIN", str(tmp_path / "no-programs"))
    yield
    assert not (tmp_path / "never-made").exists()


@pytest.fixture
def find(capfd):
    def run(*arguments, status=0):
        capfd.readouterr()
        assert cli.run(["find", *arguments]) == status
        out, err = capfd.readouterr()
        return out, " ".join(err.split())

    return run


def write_one_report_in_every_format(folder):
    lines = [sentence(number, 8) for number in range(30)]
    write_files({f"{folder}/report.md": "\n\n".join(lines), f"{folder}/web/report.html": "<p>".join(["", *lines])})
    write_pdf(Path(folder, "report.pdf"), ") Tj 0 -14 Td (".join(lines))
    write_files({f"{folder}/report.odt": odt_with("</p><p>".join(lines))})
    document = docx.Document()
    slides = pptx.Presentation()
    for line in lines:
        document.add_paragraph(line)
        slides.slides.add_slide(slides.slide_layouts[1]).placeholders[1].text = line
    document.save(f"{folder}/report.docx")
    slides.save(f"{folder}/report.pptx")
    mail = EmailMessage()
    mail["Subject"] = "The report"
    mail.set_content("\n".join(lines))
    write_files({f"{folder}/{'a long name for a folder/' * 4}report.eml": bytes(mail)})


def test_the_versions_of_a_report_are_one_group_on_a_narrow_terminal(monkeypatch):
    write_one_report_in_every_format("in")
    picture = bytes(range(256))
    write_files(
        {"in/notes.txt": sentence("notes"), "in/a.jpg": picture, "in/b.jpg": picture, "in/c.jpg": picture[::-1]}
    )
    write_files({"in/budget.csv": "item,cost\npens,3\n"})
    # A dumb terminal gets no progress bar, whose control characters would count as a line's width on a slow machine.
    status, shown = examples.on_terminal(["lshdb", "find", str(Path("in").resolve())], COLUMNS="80", TERM="dumb")
    lines = shown.splitlines()
    assert (status, max(map(len, lines)) <= 80, str(Path.cwd()) in shown) == (0, True, False)
    first = lines.index("Group 1: 7 near-duplicates")
    formats = {line.rpartition(".")[2] for line in lines[first + 1 : first + 8]}
    assert formats == {"docx", "odt", "pdf", "html", "md", "pptx", "eml"}
    assert lines[first + 8 : first + 11] == [
        "Group 2: 2 identical files that could not be read",
        "  same  a.jpg",
        "  same  b.jpg",
    ]
    assert ("4 files could not be read" in shown, "notes.txt" in shown) == (True, False)


@pytest.mark.parametrize("keep", ["oldest", "longest"])
def test_the_list_has_the_true_clusters_and_agrees_with_clean(tiny_tasks, keep):
    texts = oracle.texts(300)
    names = list(texts)
    for part in range(3):
        oracle.write_jsonl(Path(f"{part}.jsonl"), {name: texts[name] for name in names[part::3]})
    found = lshdb.find(Path(), keep=keep)

    graph = networkx.Graph(
        list(oracle.true_pairs({key: oracle.word_shingles(text) for key, text in texts.items()}, 0.8))
    )
    clusters = [{row.id for row in found if row.cluster == number + 1} for number in range(found.clusters)]
    assert sorted(map(sorted, clusters)) == sorted(map(sorted, networkx.connected_components(graph)))
    assert list(map(len, clusters)) == sorted(map(len, clusters), reverse=True)
    assert [row.cluster for row in found] == sorted(row.cluster for row in found)
    dropped = {(row.file, row.row, row.id, row.similarity) for row in lshdb.clean(Path(), keep=keep)}
    assert {(row.file, row.row, row.id, row.similarity) for row in found if not row.kept} == dropped
    assert (found.duplicates, found.read) == (len(dropped), 300)
    assert list(lshdb.find(Path(), keep=keep, workers=2)) == list(found)


def test_the_pairs_that_a_lower_threshold_would_give_are_counted_exactly():
    texts = [f"{sentence(number % 5, 40 - number)} {sentence(f'own {number}', number)}" for number in range(25)] * 2
    scores = [lshdb.compare(a, b).similarity for a, b in combinations(texts, 2)]
    expected = [(lower, sum(lower <= score < 0.8 for score in scores), False) for lower in (0.7, 0.5)]
    assert lshdb.find(texts).more_pairs == expected
    assert 0 < expected[0][1] < expected[1][1]


def test_in_a_large_input_they_are_estimated(monkeypatch):
    monkeypatch.setattr("lshdb.jobs.finding.near_misses._MOST_COUNTED_EXACTLY", 100)
    monkeypatch.setattr("lshdb.jobs.finding.near_misses._QUERIES_FOR_AN_ESTIMATE", 100)
    texts = [f"{sentence(number // 2, 30)} {sentence(f'own {number}', 8)}" for number in range(600)]
    assert lshdb.find(texts).more_pairs == [(0.7, 0, True), (0.5, 300, True)]


@pytest.mark.parametrize(
    ("files", "advice"),
    [
        ({"a.txt": sentence(1), "b.txt": sentence(2)}, "lshdb passages"),
        ({"a.txt": sentence(1, 30), "b.txt": sentence(1, 20)}, "--threshold 0.5 would give 1 more pair."),
        ({"a.txt": "red shoes, size nine", "b.txt": "a blue hat"}, "very short"),
        ({"a.txt": "오늘 아침 항구에 도착한 배는 " * 9 + "늦었다", "b.txt": "내일 비가 온다고 한다"}, "Korean"),
        ({"a.py": "print(1)", "b.java": "class B {}"}, "--unit code"),
        ({"a.bin": bytes(range(9)) * 9, "b.bin": bytes(range(8)) * 9}, "--unit byte"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_with_no_result_it_says_so_and_what_to_try(find, files, advice):
    write_files({f"in/{name}": content for name, content in files.items()})
    out, err = find("in")
    assert (out, "No near-duplicates" in err, advice in err) == ("cluster,file,row,id,kept,similarity\n", True, True)


def test_nothing_that_cannot_be_read_stops_it(find, monkeypatch):
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    line = json.dumps({"text": sentence(1)})
    write_files({"a.jsonl": f"{line}\nnot json\n", "b.txt": sentence(1), "cut.json": f"[{line}, {{", "x.xlsx": b"PK"})
    write_files({"photo": bytes(range(9)) * 9, "broken.zip": "no zip", "settings.json": '{"a": 1}'})
    result = lshdb.find(sorted(map(Path, os.listdir())))
    assert [row.file for row in result] == ["a.jsonl", "b.txt", "cut.json"]
    assert [file.name for file in result.unreadable] == ["broken.zip", "photo", "settings.json", "x.xlsx"]
    assert (result.rejected, "a.jsonl, line 2" in result.first_rejected[0]) == (2, True)
    assert "pip install" in find(".")[1]
    with pytest.raises(lshdb.BadRecordError, match="line 2"):
        lshdb.find("a.jsonl", skip_bad=False)


def test_a_table_whose_text_is_not_found_is_an_error(find):
    write_files({"a.csv": "id,body\n1,words\n2,words\n"})
    assert "--text-field" in find("a.csv", status=1)[1]
    find("a.csv", "--text-field", "body", "-o", "found.csv")
    assert [(row["id"], row["kept"]) for row in csv.DictReader(Path("found.csv").read_text().splitlines())] == [
        ("1", "true"),
        ("2", "false"),
    ]


def test_names_count_in_code_and_nothing_is_changed():
    write_files({"in/a.py": "def area(w, h): return w * h", "in/b.py": "def cost(n, p): return n * p"})
    shutil.copytree("in", "before")
    assert (len(lshdb.find("in", unit="code")), len(lshdb.find("in", unit="code", names=False))) == (0, 2)
    assert sorted(os.listdir("in")) == sorted(os.listdir("before"))
    with pytest.raises(lshdb.UsageError):
        lshdb.find("in", output="in/a.py")
