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


@pytest.mark.parametrize(
    "formula", ["What is 12{}3?", "What is 12 {} 3?", "a {} b", "width {} height", "Simplify x{}2", "(a+b){}c"]
)
def test_each_operator_makes_another_formula(db, formula):
    operators = ["+", "-", "*", "/", "^", *(["**", "//"] if " {} " in formula or "12" in formula else [])]
    assert db.clean([{"text": formula.format(operator)} for operator in operators]).positions == []


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("read and/or write /usr/bin/env", "read and or write usr bin env"),
        ("in 2020 - we built a COVID-19 ward", "in 2020, we built a COVID 19 ward"),
        ("pages 12–14 and x²", "pages 12 - 14 and x^2"),
        ("a note[^1] ^^ and *one* **two** word", "a note 1 and one two word"),
    ],
)
def test_what_only_looks_like_an_operator_does_not_count(a, b):
    assert similarity(a, b) == 1


def test_the_word_rules_of_release_0_2_stay_as_they_were():
    assert similarity("What is 12-3?", "What is 12^3?", word_rules=2) == similarity("a * b", "a / b", word_rules=2) == 1


def test_an_article_as_html_in_a_field_is_a_duplicate_when_markup_is_ignored(run):
    entries = CASES / "html-in-a-field" / "entries.jsonl"
    assert run("clean", entries).lines[1:] == []
    assert run("clean", entries, "--ignore", "markup").lines[1:] == [
        f"{entries},1,duplicate,{entries},0,1.0,blog,aggregator"
    ]


def test_a_tag_never_reaches_from_one_text_into_the_next(db):
    texts = ["one two <b three", "four five> six", "one two b three", "four five six"]
    assert db.clean([{"text": text} for text in texts], ignore="markup").positions == [2, 3]


def test_passages_keep_their_offsets_when_markup_is_ignored():
    plain = "fish & chips by the café on the quay at noon"
    page = '<p\nclass="x">Fish &amp; chips by&nbsp;the <b>café</b> on the <!-- no -->quay at noon</p>'
    (passage,) = lshdb.shared_passages(page, plain, ignore="markup")
    assert passage.text == page[page.index("Fish") : -len("</p>")]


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
        ("markup", "<div><style>p {}</style>The fee&nbsp;is <A href='x'>due</A></div>", "The fee is due"),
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


@pytest.mark.parametrize("names", [("a.R", "b.R"), ("a.pl", "b.pl"), ("limits.h", "limits_copy.h")])
def test_a_copy_with_other_names_is_found_in_r_in_perl_and_in_macros(run, names):
    paths = [CASES / "code-languages" / name for name in names]
    new, old = (
        json.loads(run("compare", *paths, "--unit", "code", "--word-rules", version, "--format", "jsonl").out)
        for version in (3, 2)
    )
    assert old["similarity"] < 0.4 < 0.8 <= new["similarity"]


def test_different_macros_stay_different():
    limits, pins = (
        lshdb.read_document(CASES / "code-languages" / name, unit="code") for name in ("limits.h", "pins.h")
    )
    assert similarity(limits, pins) < 0.2


@pytest.mark.parametrize(
    ("extension", "comment"), [("m", "% a note"), ("pm", "# a note"), ("fs", "// a note"), ("cl", "; a note")]
)
def test_a_shared_extension_means_the_commonest_language(tmp_path, extension, comment):
    for name, code in {"a": f"{comment}\nf(x, 1)\n", "b": "f(x, 1)\n"}.items():
        (tmp_path / f"{name}.{extension}").write_text(code)
    assert similarity(*(lshdb.read_document(path, unit="code") for path in tmp_path.iterdir())) == 1


def test_names_count_in_clean_and_elsewhere_only_on_request(run, db, tmp_path):
    getters = [f"def get_{name}(self):\n    return self._{name}" for name in ("width", "height", "width")]
    (tmp_path / "a.jsonl").write_text("".join(json.dumps({"text": code}) + "\n" for code in getters))
    code = ("a.jsonl", "--unit", "code", "--language", "python")
    assert "2 kept" in run("clean", *code).err
    assert "1 kept" in run("clean", *code, "--no-names").err
    run("add", "c", *code)
    assert len(list(db["c"].pairs())) == 3
    run("rebuild", "c", "--names")
    assert len(list(db["c"].pairs())) == 1
    assert "goes with the unit code" in run("clean", "a.jsonl", "--names", status=2).err
