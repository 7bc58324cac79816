import random
import unicodedata

import pytest

import lshdb
from tests.oracle import sentence

SYLLABLES = ["ké", "straß", "한", "글", "ni", "ño", "ﬁ", "да", "vü"]


def disguise(words, generator):
    """The text, and each word's offsets in it."""
    text, places = "", []
    for word in words:
        word = unicodedata.normalize(
            generator.choice(["NFC", "NFD", "NFKC"]), generator.choice([word, word.upper(), word.title()])
        )
        text += generator.choice([" ", ", ", "\r\n", " — ", "’", " \u200b", "… "])
        places.append((len(text), len(text) + len(word)))
        text += word
    return text + generator.choice(["", "."]), places


@pytest.mark.parametrize("min_words", [3, 8, 13])
def test_every_planted_run_is_found_with_its_offsets(db, min_words):
    generator, serial = random.Random(min_words), iter(range(10**6))

    def fresh(count):
        return [f"{generator.choice(SYLLABLES)}{next(serial)}{generator.choice(SYLLABLES)}" for _ in range(count)]

    sources = {f"s{number}": fresh(60) for number in range(8)}
    written = {key: disguise(words, generator) for key, words in sources.items()}
    essays = db.create("essays", passages=True, min_words=min_words)
    essays.add({key: text for key, (text, _) in written.items()})
    for _ in range(25):
        words, planted = fresh(generator.randrange(3)), []
        for key in generator.sample(list(sources), 3):
            size = min_words + generator.choice([-1, 0, 0, 1, 20])
            start = generator.choice([0, 60 - size, generator.randrange(60 - size)])
            planted += [(key, len(words), start, size)] * (size >= min_words)
            words += sources[key][start : start + size] + fresh(generator.randrange(3))
        query, places = disguise(words, generator)
        found = essays.passages(query)
        assert {passage[:6] for passage in found} == {
            (
                key,
                size / len(words),
                places[at][0],
                places[at + size - 1][1],
                written[key][1][start][0],
                written[key][1][start + size - 1][1],
            )
            for key, at, start, size in planted
        }
        assert all(passage.text == query[passage.query_start : passage.query_end] for passage in found)
        assert [passage.containment for passage in found] == sorted(
            (passage.containment for passage in found), reverse=True
        )


def test_writes_and_rebuilds_keep_passages_current(db, sql):
    essays, quotation = db.create("essays"), sentence(1, 10)
    essays.add({"a": f"{sentence(2)} {quotation}", "b": sentence(3)})
    assert sql("SELECT count(*) FROM lshdb.pending_postings WHERE key < 0") == [(0,)]
    with pytest.raises(lshdb.UsageError, match=r"rebuild\(passages=True\)"):
        essays.passages(quotation)
    essays.rebuild(passages=True)
    assert [passage[:2] for passage in essays.passages(quotation)] == [("a", 1.0)]
    essays.add({"a": sentence(4), "b": quotation, "c": f"{quotation} {sentence(5, 30)}"})
    assert [passage[:2] for passage in essays.passages(id="c")] == [("b", 0.25)]
    assert essays.passages(id="c", min_containment=0.3) == []
    assert db.check() == []
    essays.remove(["a", "b", "c"])
    assert sql("SELECT count(*) FROM lshdb.pending_postings WHERE key < 0") == [(0,)]


def test_one_set_in_two_word_orders(db):
    essays, text = db.create("essays", passages=True, shingle_size=1), sentence(1)
    essays.add({"forward": text, "backward": " ".join(reversed(text.split()))})
    assert list(essays.pairs()) == [("forward", "backward", 1.0)]
    assert [passage.id for passage in essays.passages(essays["backward"].text)] == ["backward"]


def test_boilerplate_is_reported_in_full(db):
    essays, boilerplate = db.create("essays", passages=True), sentence(0, 12)
    essays.add((number, f"{sentence(number + 1, 5)} {boilerplate}") for number in range(3000))
    assert len(essays.passages(boilerplate)) == 3000


def edited(words):
    return " ".join(word if at % 6 != 5 else "changed" for at, word in enumerate(words))


@pytest.fixture
def library(db):
    library = db.create("library", passages=True)
    library.add({f"s{number}": f"{sentence('cover', 12)} {sentence(number, 100)}" for number in range(30)})
    return library


def test_an_edited_copy_is_found_through_the_index(library):
    found = [library.passages(edited(sentence(number, 100).split())) for number in range(30)]
    assert [[passage[:2] for passage in passages] for passages in found] == [[(f"s{n}", 0.84)] for n in range(30)]
    assert library.passages(edited(sentence(0, 100).split()), max_gap=0) == []


def test_a_summary_counts_every_source_and_every_text(library, run, tmp_path):
    (folder := tmp_path / "class").mkdir()
    (folder / "blank.txt").write_text("?")
    (folder / "clean.txt").write_text(sentence("own"))
    (folder / "cover.txt").write_text(f"{sentence('cover', 12)} {sentence(7, 12)} {sentence('own', 24)}")
    (folder / "pieces.txt").write_text(" ".join(sentence(number, 20) for number in range(5)))
    (folder / "quoted.txt").write_text(f"She's said “{sentence(1, 20)}”, and '{sentence(2, 20)}'. {sentence(3, 12)}")
    (folder / "broken.docx").write_text("not one")

    def summary(*options):
        lines = run("passages", "library", "--from", folder, "--summary", *options).lines
        assert lines[0] == "query,status,words,copied,sources,best_source"
        return {line.split(",")[0].rpartition("/")[2]: line.partition(",")[2] for line in lines[1:]}

    assert summary() == {
        "blank.txt": "empty,0,0.0,0,",
        "broken.docx": "unreadable,,,,",
        "clean.txt": "clean,40,0.0,0,",
        "cover.txt": "copied,48,0.5,1,s7",
        "pieces.txt": "copied,100,1.0,5,s0",
        "quoted.txt": f"copied,56,{52 / 56},3,s1",
    }
    assert summary("--ignore-quotes")["quoted.txt"] == "copied,16,0.75,1,s3"
    assert summary("--max-sources", "29")["cover.txt"] == f"copied,36,{12 / 36},1,s7"
    assert summary("--max-sources", "30") == summary()
    assert [row.id for row in library.passages((folder / "cover.txt").read_text(), max_sources=29)] == ["s7"]


def test_a_summary_equals_what_reading_every_source_gives(db):
    generator, library = random.Random(5), db.create("library", passages=True)
    paragraphs = [sentence(number, 25) for number in range(25)]
    library.add({number: " ".join(generator.sample(paragraphs, 3)) for number in range(80)})
    essays = {n: f" {sentence(-n - 1, 9)} ".join(generator.sample(paragraphs, 5)) for n in range(20)}
    for row in library.passages_from(essays, summary=True):
        passages = library.passages(text := essays[int(row.query)])
        places = {at for passage in passages for at in range(passage.query_start, passage.query_end) if text[at] == "w"}
        assert row.copied == len(places) / row.words > 0.4


@pytest.mark.parametrize("room", [20_000, 1 << 25])
def test_texts_that_are_checked_together_get_what_each_gets_alone(db, monkeypatch, room):
    monkeypatch.setattr("lshdb.index.search.document_cache._MOST_CHARACTERS", room)
    generator, library = random.Random(6), db.create("library", passages=True, scope="course")
    paragraphs = [["".join(generator.choices(SYLLABLES, k=3)) for _ in range(12)] for _ in range(6)]

    def written(number):
        words = [word for paragraph in generator.sample(paragraphs, 3) for word in paragraph]
        return str(number), disguise(words, generator)[0], {"course": number % 2}

    library.add(map(written, range(120)))
    essays = list(map(written, range(200, 212)))
    alone = [(key, *row) for key, text, scope in essays for row in library.passages(text, where=scope)]
    assert list(library.passages_from(essays)) == alone
    assert len(alone) > 500


def test_one_text_in_two_languages_is_read_in_each(db):
    in_c = "for (int i = 0; i < n; i++) { if (a[i] > b[i]) { t += a[i] * 2; } else { t -= b[i] / 3; } }"
    in_python = "while x is not None and y in z: yield [k for k in x if k] or {y: lambda q: q ** 2 % 7}, (x, y)"
    library = db.create("library", unit="code", passages=True)
    library.add(dict.fromkeys(["both.c", "both.py"], f"/*\n{in_python}\n#*/ {in_c}\n"))
    queries = [("q.c", in_c), ("q.py", in_python)]
    alone = [row for query in queries for row in library.passages_from([query])]
    assert list(library.passages_from(queries)) == alone
    assert [row[:2] for row in alone] == [("q.c", "both.c"), ("q.py", "both.py")]


def test_a_run_around_a_common_phrase_is_found_and_so_is_an_edited_common_text(db):
    library, phrase, licence = db.create("library", passages=True), sentence("phrase", 7), sentence("licence", 100)
    library.add({n: f"{sentence(n, 9)} {phrase} x{n} {sentence(-n - 1, 9)} {licence}" for n in range(100)})
    for number in range(20):
        for query in (f"{phrase} x{number}", f"{sentence(number, 9).split()[-1]} {phrase}"):
            assert [passage.id for passage in library.passages(f"so {query} then")] == [str(number)]
    assert len(library.passages(edited(licence.split()))) == 100


def test_whoever_made_the_same_small_change_is_no_source(db):
    library, words = db.create("library", passages=True), sentence(1, 60).split()
    essay = [*words[:20], "same", "small", "change", *words[23:]]
    library.add({"source": " ".join(words), "classmate": " ".join(essay[12:32])})
    assert next(library.passages_from({"essay": " ".join(essay)}, summary=True))[3:] == (1, 1, "source")
