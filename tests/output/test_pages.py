"""The pages, in a real browser."""

import os
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from tests.oracle import sentence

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
    assert page.locator(".all td.number").all_inner_texts() == ["99.0%", "35.5%", "0.0%"]
    pieced = page.locator("#text-1")
    marks = pieced.locator("mark[id]")
    assert sorted(marks.locator(".badge").all_inner_texts()) == list("12345")
    assert len(set(marks.evaluate_all("marks => marks.map(mark => getComputedStyle(mark).backgroundColor)"))) == 5
    assert pieced.locator("u").all_inner_texts() == ["other", sentence(2, 10).split()[-1]]
    marks.nth(2).locator("a").focus()
    page.keyboard.press("Enter")
    assert sentence(2, 9) in page.locator(".source :target").inner_text()
    page.locator(":target a").click()
    assert page.locator(":target").get_attribute("id") == marks.nth(2).get_attribute("id")
    assert "\\u000d" not in page.inner_text("body")


def test_a_source_is_credited_and_the_others_show_what_they_add(run, school, visit):
    run("passages", "library", "--from", "class", "-o", "page.html")
    essay = visit("page.html").locator("#text-2")
    names = essay.locator("section .name").all_inner_texts()
    assert [name.split()[1] for name in names] == ["source-5.txt", "mate-3.txt"]
    assert "adds 6.5% beyond the sources above; it has 25.8% in all" in names[1]
    assert essay.locator("summary").inner_text() == "12 other documents add nothing beyond these, or a word or two"


def test_a_chosen_essay_is_printed_alone(run, school, visit):
    run("passages", "library", "--from", "class", "-o", "page.html")
    page = visit("page.html")
    page.locator(".all a", has_text="a-third").click()
    page.emulate_media(media="print")
    assert [name in page.inner_text("body") for name in ("a-third", "pieced", "own.txt", "8 or more")] == [1, 0, 0, 1]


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
