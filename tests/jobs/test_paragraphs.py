"""``clean --paragraphs``: which paragraphs are cut, against brute force, and that nothing else changes."""

import json
import random
from pathlib import Path

import pyarrow
import pytest
from pyarrow import feather
from xopen import xopen

import lshdb
from lshdb.output.atomic import atomic_file
from lshdb.settings import resolve
from tests import oracle
from tests.datasets import TABLE_FORMATS, TEXT_FORMATS, as_table, contents
from tests.oracle import sentence

FOOTER = sentence("footer", 40)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def some_records(seed):
    """Overlapping ranges of words form chains. Some paragraphs are too short to cut, and some come twice in a row."""
    generator = random.Random(seed)

    def paragraph():
        start = generator.randrange(6) * 100 + generator.randrange(6)
        return " ".join(f"w{word}" for word in range(start, start + generator.choice([7, 8, 20, 21, 22])))

    texts = [
        generator.choice(["\n", "\n\n"]).join(paragraph() for _ in range(generator.randrange(5))) for _ in range(60)
    ]
    return [{"id": "1", "text": text, "score": number % 12, "note": 'é, "x"'} for number, text in enumerate(texts)]


def brute_force(records):
    """The records that come out; and for each cut, its row, the row of its original, and their similarity."""

    def pairs_of(texts):
        return oracle.findable_pairs(
            {at: [int(word[1:]) for word in text.split()] for at, text in enumerate(texts)}, resolve({})
        )

    dropped = oracle.greedy_duplicates(pairs_of(record["text"] for record in records), range(len(records)))
    rows = {
        row: record["text"].replace("\n\n", "\n").split("\n")
        for row, record in enumerate(records)
        if row not in dropped
    }
    long = [(row, at) for row, texts in rows.items() for at, text in enumerate(texts) if len(text.split()) >= 8]
    pairs = pairs_of(rows[row][at] for row, at in long)
    cuts = {}
    for number, (row, _) in enumerate(long):
        earlier = (other for other in range(number) if long[other][0] < row and long[other] not in cuts)
        matches = [other for other in earlier if (other, number) in pairs]
        if matches:
            other = min(matches, key=lambda other: (pairs[other, number] < 1, other))  # an exact copy, or the first
            cuts[long[number]] = row, long[other][0], pairs[other, number]
    kept = []
    for row, texts in rows.items():
        left = [text for at, text in enumerate(texts) if (row, at) not in cuts]
        if left:
            kept.append(records[row] | {"text": ("\n\n" if "\n\n" in records[row]["text"] else "\n").join(left)})
    return kept, list(cuts.values())


@pytest.mark.parametrize("name", [*TEXT_FORMATS, *TABLE_FORMATS])
def test_the_output_is_the_input_less_the_paragraphs_that_brute_force_cuts(tiny_tasks, name):
    records = some_records(name)
    if name in TABLE_FORMATS:
        TABLE_FORMATS[name][0](as_table(records), name)
    else:
        with atomic_file(name) as file:
            file.write(TEXT_FORMATS[name](records))
    kept, cuts = brute_force(records)
    result = lshdb.clean(name, "out", paragraphs=True)
    assert [(row.row, row.other_row, row.similarity) for row in result if row.reason == "paragraph"] == cuts
    assert (result.paragraphs, result.kept, len(result.positions)) == (len(cuts), len(kept), 60 - len(kept))
    assert result.emptied == [row.reason for row in result].count("empty") > 0
    if name in TABLE_FORMATS:
        written = TABLE_FORMATS[name][1](f"out/{name}")
        assert written.to_pylist() == as_table(kept).to_pylist()
        assert written.schema.equals(TABLE_FORMATS[name][1](name).schema, check_metadata=True)
    elif "json" in name:
        with xopen(f"out/{name}", "rb", threads=0) as file:
            assert file.read() == TEXT_FORMATS[name](kept)
    else:  # A cell that was quoted stays so.
        assert [entry.record for entry in lshdb.read(f"out/{name}").entries("word", None)] == [
            {key: str(value) for key, value in record.items()} for record in kept
        ]


@pytest.mark.parametrize(
    ("text", "left"),
    [
        (f"A\n\n{FOOTER}\n\nB", "A\n\nB"),
        (f"{FOOTER}\n\n  B", "  B"),
        (f"A  \n\n{FOOTER}\n", "A  \n"),
        (f"A\r\n \r\n\r\n{FOOTER}\r\n\r\nB\r\n", "A\r\n \r\n\r\nB\r\n"),
        (f"A\r\n{FOOTER}\r\n{FOOTER}", "A"),
        (f"\n\nA\n{FOOTER}\nB\n\n", "\n\nA\nB\n\n"),
        (f"A\n\n{FOOTER} on 2 May\n\nB", "A\n\nB"),
        (f"\0é😀\ud800\n\n{FOOTER}", "\0é😀\ud800"),
        (f"{sentence(2, 40)}\n{FOOTER}\n\nB", None),  # Its lines are one paragraph, since it has a blank line.
        (f"{sentence(2, 40)}\n{sentence(2, 40)}", None),  # A row's own paragraphs do not count.
        ("A\nonly seven words - in this heading here", None),
        ("A\n太阳系中最大的行星是木星它的质量是其他行星总和的两倍多", "A"),
    ],
    ids=lambda text: ascii(text)[:20],
)
def test_a_paragraph_goes_with_its_line_breaks_and_all_else_stays(text, left):
    first = [
        sentence(1, 99),
        FOOTER,
        "only seven words - in this heading here",
        "太阳系中最大的行星是木星它的质量是其他行星总和的两倍多",
    ]
    Path("a.jsonl").write_text("".join(json.dumps({"text": one}) + "\n" for one in ("\n".join(first), text)))
    lshdb.clean("a.jsonl", "out", paragraphs=True)
    assert [json.loads(line)["text"] for line in Path("out/a.jsonl").read_text().splitlines()][1] == (left or text)


def test_text_files_and_several_fields_are_cut_too():
    Path("in").mkdir()
    Path("in/a.md").write_text(f"{sentence(1, 99)}\n\n{FOOTER}\n")
    Path("in/b.txt").write_bytes(f"\ufeffÉ\r\n\r\n{FOOTER}\r\n".encode("utf-16-be"))
    Path("in/c.txt").write_text(f"---\n\n{FOOTER}")
    Path("in/d.jsonl").write_text(f'{{"body":"{FOOTER}\\nb", "n": 1.0,"title" : "t\\n{FOOTER}"}}\n')
    Path("in/e.tsv").write_text(f'title\tbody\n"stray\t{FOOTER}\n')
    Path("in/f.csv").write_text(f'title,body\n,"{FOOTER}\n=1+1"\n')
    result = lshdb.clean("in", "out", paragraphs=True, keep="all", text_field=["title", "body"])
    assert (result.paragraphs, result.emptied) == (6, 1)
    assert contents("out") == {
        "a.md": Path("in/a.md").read_bytes(),
        "b.txt": "\ufeffÉ\r\n".encode("utf-16-be"),
        "d.jsonl": b'{"body":"b", "n": 1.0,"title" : "t"}\n',
        "e.tsv": b'title\tbody\n"stray\t\n',
        "f.csv": b'title,body\n,"=1+1"\n',
    }


def test_a_dropped_row_and_another_scope_cause_no_cut():
    rows = [{"text": f"{sentence(number, 99)}\n{FOOTER}", "site": site} for number, site in enumerate("aaba")]
    result = lshdb.clean(rows, paragraphs=True, scope="site", against=[sentence(0, 99)])
    assert [(row.row, row.reason, row.other_row) for row in result] == [(0, "contaminated", 0), (3, "paragraph", 1)]
    (cut,) = result.cuts
    assert rows[cut.row]["text"][cut.start : cut.end] == FOOTER


def test_with_annotate_a_row_that_would_be_left_empty_stays_whole(run):
    texts = [f"{sentence(1, 99)}\n{FOOTER}", FOOTER, f"own\n{FOOTER}{sentence(2, 1)}\n{sentence(3, 99)}"]
    oracle.write_jsonl(Path("a.jsonl"), dict(enumerate(texts)))
    done = run("clean", "a.jsonl", "--output-dir", "out", "--paragraphs", "--annotate")
    assert "2 paragraphs were cut. 1 rows had no other words" in done.err
    rows = map(json.loads, Path("out/a.jsonl").read_text().splitlines())
    assert [(row["text"], row["lshdb_drop"]) for row in rows] == [
        (texts[0], None),
        (FOOTER, "duplicate"),
        (f"own\n{sentence(3, 99)}", None),
    ]


def test_a_row_of_many_similar_lines_is_not_compared_with_itself(monkeypatch):
    from lshdb.sketch.joins.graph import Graph

    pairs = []
    plausible = Graph.plausible
    monkeypatch.setattr(
        Graph, "plausible", lambda graph, first, second: pairs.append(len(first)) or plausible(graph, first, second)
    )
    log = "\n".join(f"{FOOTER} {number}" for number in range(3000))
    assert lshdb.clean([log, f"{sentence(1)}\n{FOOTER}"], paragraphs=True).paragraphs == 1
    assert sum(pairs) < 3000 * 100


def test_a_stopped_run_goes_on_with_its_paragraphs(tiny_tasks):
    Path("a.jsonl").write_bytes(TEXT_FORMATS["a.jsonl"](some_records(0)))

    def stop(status):
        if status.stage == "judging paragraphs":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lshdb.clean("a.jsonl", "out", paragraphs=True, work_dir="work", status=stop)
    result = lshdb.clean("a.jsonl", "out", paragraphs=True, work_dir="work")
    assert list(result) == list(lshdb.clean("a.jsonl", "whole", paragraphs=True))
    assert contents("out") == contents("whole")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("chat.jsonl", '"messages" is not one plain text'),
        ("a.jsonl --text-field doc.body", '"doc" is not one plain text'),
        ("a.html", "is not plain text"),
        ("a.jsonl --unit item", "the unit word or char"),
    ],
)
def test_what_cannot_be_cut_is_refused(run, arguments, message):
    oracle.write_jsonl(Path("chat.jsonl"), [{"messages": [{"role": "user", "content": "words"}]}])
    oracle.write_jsonl(Path("a.jsonl"), [{"doc": {"body": "words"}}])
    Path("a.html").write_text("<p>words</p>")
    assert message in run("clean", *arguments.split(), "--output-dir", "out", "--paragraphs", status=2).err
    assert contents("out") == {}


def test_a_cell_is_guarded_against_spreadsheets_only_if_it_was():
    rows = [f"{sentence(1)}\n{FOOTER}", f"{FOOTER}\n- a", f"'=b\n{FOOTER}"]
    Path("a.csv").write_text("text\n" + "".join(f'"{row}"\n' for row in rows))
    lshdb.clean("a.csv", "out", paragraphs=True, threshold=0.99)
    assert Path("out/a.csv").read_text().splitlines()[3:] == ['"- a"', '"\'=b"']


def test_an_arrow_file_whose_texts_are_one_dictionary_is_refused():
    texts = pyarrow.array([f"{sentence(number)}\n{FOOTER}" for number in range(4)]).dictionary_encode()
    feather.write_feather(pyarrow.table({"text": texts}), "a.feather", chunksize=2)
    with pytest.raises(lshdb.LshdbError, match=r"a\.feather: .* Save it as Parquet"):
        lshdb.clean("a.feather", "out", paragraphs=True)
    assert not Path("out/a.feather").exists()
