"""The pages, in a real browser."""

import io
import os
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

from tests.oracle import sentence, write_files

MARKUP = "<img src=x onerror=\"document.title='hacked'\"><script>document.title='hacked'</script>"
KOREAN = "오늘 아침 항구에 도착한 배는 짙은 안개 때문에 세 시간이나 늦었다고 선장이 말했다"
HEBREW = "הספינה שהגיעה הבוקר לנמל איחרה בשלוש שעות בגלל ערפל כבד כך אמר רב החובל"
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("LSHDB_TEST_BROWSER") or next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    assert program, "Install Chromium, or name a browser in LSHDB_TEST_BROWSER."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_QUIET)


@pytest.fixture
def opened(browser, db):
    essays = db.create("essays", passages=True)
    essays.add([(MARKUP, f"{MARKUP} {sentence(1)}", {"note": MARKUP}), ("copy", f"{MARKUP} {sentence(1)} extra")])
    essays.add(
        {
            "ko": KOREAN,
            "ko2": f"{KOREAN} 속보",
            "he": HEBREW,
            "he2": f"{HEBREW} היום",
            "long": "x" * 3000,
            "long2": "x" * 3000,
        }
    )
    page, requests = browser.new_page(viewport={"width": 375, "height": 700}), []
    page.on("request", lambda request: requests.append(request.url))

    def visit(name):
        page.goto(Path(name).resolve().as_uri())
        assert len(requests) == 1
        assert page.title() != "hacked"
        assert page.locator("img, script").count() == 0
        assert MARKUP in page.inner_text("body")
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        return page

    yield visit
    page.close()


def test_the_report_shows_a_collections_counts_and_charts(run, opened):
    run("report", "essays", "-o", "report.html")
    page = opened("report.html")
    assert page.locator("svg").count() == 3
    assert page.locator(".tiles b").all_inner_texts() == ["8", "4", "50.0%", "4", "4", "8"]
    assert set(page.locator(".text mark").all_text_contents()) == {"extra", "속보", "היום"}
    assert page.locator(".text", has_text=HEBREW).first.evaluate("text => getComputedStyle(text).direction") == "rtl"


def test_the_evidence_page_shows_copied_passages(run, opened):
    Path("class").mkdir()
    Path("class/a.txt").write_text("All my own work")
    Path("class/b.txt").write_text(f"서론: {KOREAN}. {sentence(1, 9)}!")
    run("passages", "essays", "--from", "class", "-o", "evidence.html")
    page = opened("evidence.html")
    assert set(page.locator(".source mark").all_inner_texts()) == {KOREAN, sentence(1, 9)}
    assert page.locator(".all tr").count() == 3
    assert page.locator(".text", has_text=KOREAN).first.get_attribute("lang") == "ko"


def test_the_comparison_page_marks_what_two_texts_share(run, opened):
    run("compare", MARKUP, "copy", "--collection", "essays", "-o", "both.html")
    assert opened("both.html").locator(".text mark").count() == 2


@pytest.mark.parametrize(
    "options", [{}, {"threshold": 1}, {"store_text": False}, {"unit": "byte"}, {"unit": "item"}], ids=str
)
def test_every_kind_of_collection_has_a_report(db, tmp_path, options):
    collection = db.create("things", **options)
    collection.report(tmp_path / "report.html")
    assert "No two documents" in (tmp_path / "report.html").read_text()
    collection.add(
        (n, range(size) if "item" in options.values() else sentence(1, size)) for n, size in enumerate([40, 40, 41])
    )
    collection.report(tmp_path / "report.html")
    assert "Largest clusters" in (tmp_path / "report.html").read_text()


@pytest.fixture
def visit(browser, tmp_path):
    pages = []

    def open_page(name, **options):
        pages.append(page := browser.new_page(**{"viewport": {"width": 375, "height": 700}} | options))
        page.goto((tmp_path / name).as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        return page

    yield open_page
    for page in pages:
        page.close()


def write_folder(name, texts):
    Path(name).mkdir()
    for key, text in texts.items():
        Path(name, key).write_text(text)


@pytest.fixture
def school(run):
    """Thirteen essays are stored that copy one source."""
    write_folder("sources", {f"source-{number}.txt": sentence(number, 60) for number in range(6)})
    write_folder("stored", {f"mate-{n}.txt": f"{sentence(5, 30)} {sentence(f'mate {n}')}" for n in range(13)})
    run("add", "library", "sources", "stored", "--passages")
    write_folder(
        "class",
        {
            "a-third.txt": f"{sentence(5, 45)}\r{sentence('mate 3', 10)} {sentence('own', 100)}",
            "pieced.txt": " ".join(sentence(number, 20) for number in range(5)).replace(sentence(2, 10)[-7:], " other"),
            "own.txt": sentence("own"),
        },
    )


def test_essays_are_ranked_by_their_whole_share_and_passages_lead_both_ways(run, school, visit):
    run("passages", "library", "--from", "class", "-o", "page.html")
    page = visit("page.html")
    assert [row.split()[0] for row in page.locator(".all tr").all_inner_texts()[1:]] == [
        "pieced.txt",
        "a-third.txt",
        "own.txt",
    ]
    assert page.locator(".all td.number").all_inner_texts() == ["100", "99.0%", "155", "35.5%", "40", "0.0%"]
    pieced = page.locator("#text-1")
    marks = pieced.locator("mark[id]")
    assert pieced.locator(".text .badge").all_inner_texts() == list("12345")
    assert len(set(marks.evaluate_all("marks => marks.map(mark => getComputedStyle(mark).backgroundColor)"))) == 5
    assert pieced.locator("u").all_inner_texts() == ["other", sentence(2, 10).split()[-1]]
    pieced.locator(".text .badge").nth(2).focus()
    page.keyboard.press("Enter")
    assert sentence(2, 9) in page.locator(".source :target").inner_text()
    page.locator(":target a").click()
    assert page.locator(":target").get_attribute("id") == marks.nth(2).get_attribute("id")
    assert "\\u000d" not in page.inner_text("body")


def test_a_source_is_credited_and_the_others_show_what_they_add(run, school, visit):
    run("passages", "library", "--from", "class", "-o", "page.html")
    essay = visit("page.html").locator("#text-2")
    names = essay.locator("section .name").all_inner_texts()
    assert [name.split()[0] for name in names] == ["source-5.txt", "mate-3.txt"]
    assert "adds 6.5% beyond the sources above; it has 25.8% in all" in names[1]
    assert "12 other documents have some of the same words" in essay.locator(".others").inner_text()


def printed(page):
    """The text of each sheet of paper."""
    return [sheet.extract_text() for sheet in PdfReader(io.BytesIO(page.pdf())).pages]


def test_a_chosen_essay_is_shown_and_printed_alone_and_each_sheet_names_it(run, school, visit):
    write_files({"class/long.txt": f"{sentence(1, 20)} {sentence('long', 3000)}"})
    run("passages", "library", "--from", "class", "-o", "page.html")
    page = visit("page.html")
    page.locator(".all a", has_text="long.txt").click()
    assert [name in page.inner_text("body") for name in ("long.txt", "pieced", "own.txt", "is chosen")] == [1, 0, 0, 1]
    sheets = printed(page)
    assert len(sheets) > 2
    assert {("long.txt" in sheet, "pieced" in sheet) for sheet in sheets} == {(True, False)}
    page.locator("article:visible a", has_text="Back to the class").click()
    assert "pieced" in page.inner_text("body")


@pytest.mark.parametrize("order", [["sources", "class"], ["class", "sources"]])
def test_the_true_source_is_named_and_printed_and_the_figures_agree(run, visit, order):
    source = sentence("source", 90)
    write_files({"sources/book.txt": source, "sources/part.txt": sentence("source", 20)})
    write_files({f"class/{name}.txt": f"The {source} {sentence(name, 9)}" for name in ("ann", "bob")})
    for folder in order:
        run("add", "library", folder, "--passages")
    run("passages", "library", "--from", "class", "-o", "page.html")
    page = visit("page.html")
    assert "No two of these texts share a passage beyond" in page.inner_text("body")
    page.locator("#works a", has_text="ann.txt").click()
    essay = page.locator("article:visible")
    assert essay.locator("mark[id]").all_inner_texts() == [source]
    assert essay.locator(".source .name").inner_text().split()[0] == "book.txt"
    assert "has 90.0% of the text" in essay.locator(".source").inner_text()
    assert "91.0% of its 100 words are shared: 90.0% with 1 source, and 1 word in scraps" in essay.inner_text()
    assert ["classmate" in row for row in essay.locator(".others tr").all_inner_texts()] == [False, True]
    assert all(name in "".join(printed(page)) for name in ("book.txt", "part.txt", "bob.txt"))


def test_a_class_of_programs_is_ranked_by_pairs_against_what_is_usual(run, visit):
    def lines(seed, count):
        return "".join(f'x = call("{seed} {number}")\n' for number in range(count))

    write_files({f"class/s{n}/main.py": lines("task", 6) + lines(n, 6) for n in range(15)})
    write_files({"class/s15/main.py": "# Mine\n\n" + lines("task", 6) + lines(3, 5) + lines(15, 1)})
    run("add", "library", "class", "--submissions", "--passages", "--unit", "code")
    run("passages", "library", "--from", "class", "--submissions", "-o", "page.html")
    page = visit("page.html")
    assert "copied" not in Path("page.html").read_text().lower()
    assert "16 submissions checked" in page.inner_text("body")
    usual = float(page.locator("#pairs .note b").inner_text().rstrip("%"))
    first, second = (row.split() for row in page.locator("#pairs tr").all_inner_texts()[1:3])
    assert {"s3", "s15"} <= set(first)
    assert (50 <= usual < 60, float(first[-1]) > 35, float(second[-1])) == (True, True, 0)

    page.locator("#pairs a").first.click()
    pair = page.locator("article:visible")
    sides = [pair.locator(f"{side} .line").all_inner_texts() for side in (".card > .text", ".excerpt")]
    assert sorted(sides, key=len) == [list(map(str, range(1, 13))), list(map(str, range(1, 15)))]


def test_a_text_shorter_than_a_passage_does_not_lead(run, school, visit):
    write_files({"class/two-words.txt": sentence(1, 2)})
    run("passages", "library", "--from", "class", "-o", "page.html")
    last = visit("page.html").locator("#works tr").last.inner_text()
    assert all(part in last for part in ("two-words.txt", "\t2\t", "shorter than a passage"))


def test_every_passage_and_source_is_shown_with_its_number_on_both_sides(run, visit):
    write_files({f"sources/{n}.txt": sentence(n, 9) for n in range(25)})
    write_files({"sources/book.txt": " ".join(f"{sentence(f'book {n}', 9)} {sentence(f'-{n}', 6)}" for n in range(60))})
    taken = [*(sentence(f"book {n}", 9) for n in range(60)), *(sentence(n, 9) for n in range(25))]
    run("add", "library", "sources", "--passages")
    run("passages", "library", " ".join(f"{part} {sentence(f'own {part}', 6)}" for part in taken), "-o", "page.html")
    page = visit("page.html")
    in_sources = zip(
        page.locator(".excerpt > .badge").all_inner_texts(),
        page.locator(".excerpt mark").all_inner_texts(),
        strict=True,
    )
    in_text = zip(
        page.locator(".text .badge").all_inner_texts(), page.locator("mark[id]").all_inner_texts(), strict=True
    )
    assert dict(in_sources) == dict(in_text) == {str(number): part for number, part in enumerate(taken, 1)}


def test_the_page_says_what_was_not_checked(run, school, visit):
    Path("class/broken.docx").write_text("not one")
    run("passages", "library", "--from", "class", "--skip-bad", "--min-containment", "0.25", "-o", "page.html")
    text = visit("page.html").inner_text("body")
    assert all(
        part in text for part in ("3 texts checked", "1 text could not be read", "broken.docx", "5 weaker sources")
    )
    write_folder("nothing", {})
    run("passages", "library", "--from", "nothing", "-o", "page.html")
    assert "no text to check" in visit("page.html").inner_text("body")


def test_a_verbatim_copy_under_the_same_file_name_is_wholly_copied_and_ranked_first(run, school, visit):
    stored = min(Path("stored").iterdir())
    Path("later").mkdir()
    Path("later/0-honest.txt").write_text(sentence("honest"))
    shutil.copy(stored, "later")
    run("passages", "library", "--from", "later", "-o", "page.html")
    first_row = visit("page.html").locator(".ranking tr").nth(1).inner_text()
    assert (stored.name in first_row, "100" in first_row) == (True, True)
    for query, share in [(f"later/{stored.name}", 1), (stored, 0.429)]:
        row = run("passages", "library", "--from", query, "--summary").lines[1].split(",")
        assert (row[1], round(float(row[3]), 3)) == ("copied", share)


def test_the_report_on_a_chain_shows_what_dedup_drops(db, run, visit):
    texts, words = db.create("chain"), sentence(1, 200).split()
    texts.add({f"r{number}": " ".join(words[5 * number : 5 * number + 62]) for number in range(20)})
    texts.add({"near": sentence(2, 50), "miss": f"{sentence(2, 44)} {sentence(3, 6)}"})
    dropped = {row.id: row for row in texts.dedup()}
    run("report", "chain", "-o", "page.html")
    page = visit("page.html")
    assert page.locator(".tiles b").all_inner_texts()[1] == str(len(dropped)) == str(texts.stats().duplicates) == "10"
    assert "1\ncluster\n" in page.inner_text(".tiles")
    page.locator(".family > summary").press("Enter")
    lines = page.locator(".family details summary").all_inner_texts()
    assert [line.split()[0] for line in lines] == ["kept", "dropped"] * 10
    for _, key, score, _, other in map(str.split, lines):
        assert texts.compare(key[:-1], other).similarity == pytest.approx(float(score), abs=1e-4)
        assert float(score) >= 0.8
    page.locator(".family details summary").nth(1).click()
    assert page.locator(".family details[open] mark").all_inner_texts() == [" ".join(words[62:67]), " ".join(words[:5])]
    assert ("0.8462" in page.inner_text("#above"), "0.7778" in page.inner_text("#below")) == (True, True)
    assert "neither is dropped for the other" in page.inner_text("#below")


def test_a_large_family_lists_its_members(db, run, visit):
    db.create("family", store_text=False).add({number: f"{sentence(1)} {number}" for number in range(162)})
    run("report", "family", "-o", "page.html")
    page = visit("page.html")
    assert page.locator(".family details").count() == 162
    assert (page.locator(".text").count(), "does not store its text" in page.inner_text("body")) == (0, True)


def test_the_figures_of_a_comparison_measure_what_is_marked(run, visit):
    run("compare", "--text", sentence(1, 30), f"{sentence(1, 30)} {sentence(2, 30)}", "-o", "page.html")
    page = visit("page.html")
    assert page.locator(".tiles b").all_inner_texts()[:2] == ["100.0%", "50.0%"]
    assert page.locator(".text mark").all_inner_texts() == [sentence(1, 30)] * 2
    assert "shingle" not in page.inner_text("body")


def test_a_comparison_numbers_moved_passages_and_finds_a_short_text_whole(run, visit):
    parts = [sentence(number, 12) for number in range(3)]
    moved = ["compare", "--text", " ".join(parts), " ".join(parts[::-1])]
    run(*moved, "-o", "page.html")
    page = visit("page.html")
    assert page.locator(".text .badge").all_inner_texts() == list("123321")
    assert page.locator(".text mark").all_inner_texts() == parts + parts[::-1]
    assert re.findall(r"\[(\d)\]", run(*moved, "--format", "table").out) == list("123321")
    run("compare", "--text", sentence(1, 6), sentence(1, 6), "-o", "page.html")
    assert visit("page.html").locator(".tiles b").all_inner_texts() == ["100.0%", "100.0%", "1.00"]


def test_the_report_cuts_both_sides_alike_and_explains_itself(db, run, visit):
    words = sentence(1, 900).split()
    db.create("long").add({"a": " ".join(words), "b": " ".join([*words[:450], "inserted", *words[450:]])})
    run("report", "long", "-o", "page.html")
    page = visit("page.html")
    first, second = page.locator("#closest .text").all_inner_texts()
    assert (first, first.count("[…]")) == (second.replace("inserted ", ""), 2)
    assert all(part in page.inner_text("body") for part in ("runs of 3 words that both have", "called bands"))
    page.locator("nav a", has_text="clusters").click()
    assert page.locator(":target").inner_text() == "Largest clusters"

    colour = "mark => getComputedStyle(mark).backgroundColor"
    run("compare", "a", "b", "--collection", "long", "-o", "both.html")
    shared = visit("both.html").locator("mark").evaluate_all(f"marks => marks.map({colour})")
    assert page.locator("#closest .text mark").evaluate(colour) not in shared


def test_the_page_of_find_shows_how_duplicates_differ_and_what_was_not_read(run, visit):
    text = f"{MARKUP} {sentence(1)}"
    write_files({"in/a.txt": text, "in/<b>.txt": f"{text} extra", "in/<i>.png": bytes(range(9)) * 9})
    write_files({"in/rows.csv": f"id,text\nr1,{sentence(2, 30)}\nr2,{sentence(2, 20)}\n"})
    run("find", "in", "-o", "page.html")
    page = visit("page.html")
    page.locator("summary").click()
    assert page.locator("#clusters .text mark").all_inner_texts() == ["extra"]
    assert page.locator("img, script, i").count() == 0
    assert (MARKUP in page.inner_text("#clusters"), "<i>.png" in page.inner_text("#unread")) == (True, True)
    assert all(part in page.inner_text("#below") for part in ("0.6429", "rows.csv:1 (r2)"))


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_has_enough_contrast_and_a_name_stays_whole(run, school, visit, scheme):
    run("passages", "library", "--from", "class", "-o", "page.html")
    page = visit("page.html", color_scheme=scheme)
    colours = """elements => elements.map(element => {
        let behind = element;
        while (getComputedStyle(behind).backgroundColor == 'rgba(0, 0, 0, 0)') behind = behind.parentElement;
        return [getComputedStyle(element).color, getComputedStyle(behind).backgroundColor];
    })"""

    def brightness(colour):
        channels = [((int(part) / 255 + 0.055) / 1.055) ** 2.4 for part in re.findall(r"\d+", colour)]
        return 0.2126 * channels[0] + 0.7152 * channels[1] + 0.0722 * channels[2] + 0.05

    for pair in page.locator("body :is(a, mark, u, small, span, p)").evaluate_all(colours):
        low, high = sorted(map(brightness, pair))
        assert high / low >= 4.5, pair
    assert set(
        page.locator(".all td bdi:not([dir])").evaluate_all("all => all.map(one => one.getClientRects().length)")
    ) == {1}
