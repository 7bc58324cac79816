"""The pages, in a real browser."""

import os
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


def test_report(run, opened):
    run("report", "essays", "-o", "report.html")
    page = opened("report.html")
    assert page.locator("svg").count() == 3
    assert page.locator(".tiles b").all_inner_texts() == ["8", "7", "4", "4", "8", "50.0%"]
    assert set(page.locator(".text mark").all_inner_texts()) == {"extra", "속보", "היום"}
    assert page.locator(".text", has_text=HEBREW).first.evaluate("text => getComputedStyle(text).direction") == "rtl"


def test_passages(run, opened):
    Path("class").mkdir()
    Path("class/a.txt").write_text("All my own work")
    Path("class/b.txt").write_text(f"서론: {KOREAN}. {sentence(1, 9)}!")
    run("passages", "essays", "--from", "class", "-o", "evidence.html")
    page = opened("evidence.html")
    assert set(page.locator(".text mark").all_inner_texts()) == {KOREAN, sentence(1, 9)}
    assert page.locator("tr").count() == 3


def test_compare(run, opened):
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
