"""What counts as the same: symbols, markup, look-alikes, and what a user chooses to leave out."""

import json
from pathlib import Path

import pytest

import lshdb

CASES = Path(__file__).parents[1] / "cases"
PLAIN = 'The plan for spring. It\'s a well-known "first" step: we dredge, then we build (in May)! See the map.'


def records(case):
    return {row["id"]: row["text"] for row in map(json.loads, (CASES / case / "in.jsonl").read_text().splitlines())}


def similarity(a, b, **options):
    return lshdb.compare(a, b, **options).similarity


def test_records_that_differ_in_a_symbol_all_stay(db):
    assert db.create("c").add(records("symbols-only"), skip_duplicates=True).added == 10
    assert db.create("lax", ignore="symbols").add(records("symbols-only"), skip_duplicates=True).added == 5


@pytest.mark.parametrize("unit", ["word", "char"])
@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("Cable 1.5 m", "Cable 15 m"),
        ("-18 C", "+18 C"),
        ("-18 C", "18 C"),
        ("-€40", "€40"),
        ("10 - 7", "10 / 7"),
        ("a && b", "a || b"),
        ("Cable .5 m", "Cable 5 m"),
        ("1/2 inch", "12 inch"),
    ],
)
def test_signs_and_decimal_points_count(a, b, unit):
    assert similarity(a, b, unit=unit) < 1


@pytest.mark.parametrize("unit", ["word", "char"])
@pytest.mark.parametrize(
    "dressed",
    [
        '# The plan for spring\n\n* It\'s a **well-known** _"first"_ step:\n+ we dredge,\n- then we `build` (in May)!\n'
        "\n---\n[See] the | map |",
        'The plan for spring\n===================\n\n> It\'s a well-known "first"\n> > step: we dredge, then\n'
        ">> we build (in May)!\n+----+\nSee the map.",
        "The plan for spring… It’s a well‑known “first” step — we dredge – then we build (in May)! See «the» map.",
        "<The plan for spring>. It's a\n    > well-known first step:\n\t+ we dredge then we build in <May> see the map",
        PLAIN.replace(" ", "\r\n"),
        "> " + PLAIN.replace(" ", "\r> "),
        PLAIN.replace(" ", "\u2028"),
    ],
)
def test_markup_does_not_count(dressed, unit):
    assert similarity(PLAIN, dressed, unit=unit) == 1


@pytest.mark.parametrize("name", ["lookalike.txt", "zero-width.txt"])
def test_a_disguised_copy_is_found(db, sql, name):
    source, copy = ((CASES / "homoglyphs" / file).read_text() for file in ("source.txt", name))
    collection = db.create("c", passages=True)
    collection.add({"source": source})
    assert collection.search(copy) == sql("SELECT * FROM lshdb.search('c', %s)", copy) == [("source", 1.0, {})]
    assert [passage.text for passage in collection.passages(copy)] == [copy.strip().rstrip(".")]


@pytest.mark.parametrize(
    ("a", "b"), [("сор и роса", "cop и poca"), ("το ΝΕΟ έργο", "το NEO έργο"), ("the angle α is", "the angle a is")]
)
def test_real_russian_and_greek_words_are_not_latin_ones(a, b):
    assert similarity(a, b, shingle_size=1) < 1


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("İSTANBUL KIŞ", "İstanbul kış"),
        ("one\u3164two\u3164three", "one two three"),
        ("مرحــــبا بالعـــالم", "مرحبا بالعالم"),
        ("don\u02bct stop now", "don't stop now"),
        ("\uf0b7 one \uf0b7 two", "• one • two"),
        ("see <https://a.org/> on 10² and ½", "see https://a.org/ on 10^2 and 1/2"),
        ("Acme™ rocket skates", "Acme rocket skates"),
        ("пpивeт дорогой мир", "привет дорогой мир"),  # with a Latin p and e
    ],
)
def test_other_ways_to_write_one_text(a, b):
    assert similarity(a, b) == 1


@pytest.mark.parametrize(
    ("ignore", "a", "b"),
    [
        ("accents", *(records("accents-apostrophes")[key] for key in ("accent1", "accent2"))),
        ("links", *(records("short-links")[key] for key in "ab")),
        ("numbers", "Order 1234 left on 2 May", "Order 98 left on 17 May"),
        ("symbols", "The fee is $40", "The fee is €40"),
    ],
)
def test_what_is_ignored_on_request(run, db, sql, ignore, a, b):
    assert similarity(a, b) < 1 == similarity(a, b, ignore=ignore)
    run("create", "c", "--ignore", ignore)
    db["c"].add({"a": a})
    assert db["c"].search(b) == sql("SELECT * FROM lshdb.search('c', %s)", b) == [("a", 1.0, {})]
    run("rebuild", "c", "--ignore", "nothing", "--threshold", 1)
    assert db["c"].search(b) == []


def test_a_template_counts_for_nothing(run, db, sql, tmp_path):
    folder = CASES / "assignment-template"
    a, b = ((folder / name).read_text() for name in ("a.txt", "b.txt"))
    (prompt := tmp_path / "prompt.txt").write_text(a.partition("Answer:")[0] + "Answer:")
    assert lshdb.compare(a, b).containment_a > 0.85
    assert lshdb.compare(a, b, template=prompt).containment_a == 0
    run("add", "plain", folder, "--passages")
    run("add", "bare", folder, "--passages", "--template", prompt)
    prompt_free = run("passages", "plain", "--file", folder / "a.txt", "--template", prompt, "--format", "jsonl").lines
    assert run("passages", "plain", "--file", folder / "a.txt", "--format", "jsonl").lines != prompt_free == []
    assert (len(list(db["plain"].pairs())), list(db["bare"].pairs(threshold=0.1, exact=True))) == (3, [])
    own = [(str(folder / "a.txt"), 1.0, {})]
    assert db["bare"].search(a) == sql("SELECT * FROM lshdb.search('bare', %s)", a) == own
    assert db["bare"].passages(prompt.read_text()) == db["bare"].search(prompt.read_text()) == db.check() == []


JAVA = """public class Sum {
    // Adds them up.
    static int total(int[] values) {
        int sum = 0;
        for (int i = 0; i < values.length; i++) { sum += values[i]; }
        System.out.println("The total is " + sum);
        return sum;
    }
}
"""
DISGUISED = """/* My own work */ public class Adder
{ static int add(int[] xs)
  { int acc=0; for(int k=0;k<xs.length;k++)
      acc+=xs[k];
    System.out.println("The total is "+acc); return acc; } }"""
OTHER = "class Hello { public static void main(String[] args) { while (true) { System.exit(3 * 4); } } }"


def test_code_is_compared_without_comments_layout_or_names(run, db, tmp_path):
    (folder := tmp_path / "work").mkdir()
    for name, code in {"Sum.java": JAVA, "Adder.JAVA": DISGUISED, "Hello.java": OTHER}.items():
        (folder / name).write_text(code)
    paths = [str(folder / name) for name in ("Adder.JAVA", "Sum.java")]
    assert json.loads(run("compare", *paths, "--unit", "code", "--format", "jsonl").out)["similarity"] == 1
    assert similarity(JAVA, JAVA.replace("+=", "-="), unit="code", language="java") < 1
    run("add", "c", folder, "--unit", "code", "--passages")
    assert list(db["c"].pairs()) == [(*paths, 1.0)]
    (passage,) = map(json.loads, run("passages", "c", "--file", paths[0], "--format", "jsonl").lines)
    assert (passage["id"], passage["text"]) == (paths[1], DISGUISED[DISGUISED.index("public") : -len("; } }")])
    assert db.check() == []
    with pytest.raises(lshdb.LshdbError, match="code"):
        db.sql("SELECT * FROM lshdb.search('c', 'int x')")


def test_records_of_code_need_a_language(run, db, tmp_path):
    rows = [{"id": "a", "text": JAVA}, {"id": "b", "text": DISGUISED}]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert "--language" in run("add", "c", "in.jsonl", "--unit", "code", status=1).err
    assert "jaav" in run("add", "c", "in.jsonl", "--unit", "code", "--language", "jaav", status=2).err
    run("add", "c", "in.jsonl", "--unit", "code", "--language", "Java")
    assert db["c"].search(JAVA) == [("a", 1.0, {}), ("b", 1.0, {})]


def test_a_string_that_begins_a_line_is_no_comment():
    call = 'def f():\n    """{}"""\n    run(\n        """{}"""\n    )'.format
    assert similarity(call("a", "SELECT"), call("b", "SELECT"), unit="code", language="python") == 1
    assert similarity(call("a", "SELECT"), call("a", "DROP"), unit="code", language="python") < 1


def test_a_template_of_code_is_read_in_its_own_language(run, db, tmp_path):
    (folder := tmp_path / "work").mkdir()
    (tmp_path / "given.java").write_text(JAVA)
    for name, code in {"a.java": JAVA + OTHER, "b.java": OTHER, "c.py": "x = 1 # one", "d.py": "y = 1"}.items():
        (folder / name).write_text(code)
    run("add", "c", folder, "--unit", "code", "--passages")
    assert run("passages", "c", "--file", "given.java", "--template", "given.java", "--format", "jsonl").lines == []
    run("rebuild", "c", "--template", "given.java")
    assert sorted((Path(a).name, Path(b).name) for a, b, _ in db["c"].pairs()) == [
        ("a.java", "b.java"),
        ("c.py", "d.py"),
    ]
