import csv
import random
import shlex

import pytest

import lshdb
from tests import oracle

TEXTS = oracle.texts(80, seed=5)


def test_tune_measures_against_brute_force_and_known_pairs(db):
    texts, sets = db.create("texts"), {key: oracle.word_shingles(text) for key, text in TEXTS.items()}
    texts.add(TEXTS)
    truth = oracle.true_pairs(sets, 0.6)
    tuning = texts.tune(truth=truth)
    trials = {trial.threshold: trial for trial in tuning.trials if trial[-2:] == ("word", 3)}
    for threshold, trial in trials.items():
        assert trial.pairs == sum(score < 1 for score in oracle.true_pairs(sets, threshold).values())
    assert (tuning.trials[0], trials[0.6][7:10]) == (trials[0.6], (1, 1, 1))
    assert trials[0.8].truth_recall == len(list(texts.pairs())) / len(truth)
    assert trials[0.8].candidates_per_pair > 1
    assert 0 < trials[0.8].estimate_error < 0.1
    assert (tuning.command, tuning.advice) == ("lshdb rebuild texts --threshold 0.6", [])


def test_tune_advises_characters_for_very_short_texts(db):
    texts = db.create("short texts")
    assert texts.tune().sampled == 0
    texts.add(oracle.texts(20, words=5))
    assert texts.tune().command == "lshdb rebuild 'short texts' --unit char"


@pytest.fixture
def catalogues(db):
    """The same titles in two collections, with a letter changed in most words. The true links are returned."""
    generator = random.Random(0)
    titles = [["".join(generator.choices("abcdefghijklmnop", k=12)) for _ in range(5)] for _ in range(40)]
    db.create("ours").add((f"a{at}", " ".join(title)) for at, title in enumerate(titles))
    db.create("theirs", threshold=0.5).add(
        (f"b{at}", " ".join([*(word[:-1] + "z" for word in title[:4]), title[4]])) for at, title in enumerate(titles)
    )
    return [(f"a{at}", f"b{at}") for at in range(40)]


@pytest.mark.parametrize(
    "head", ["", "idOurs,idTheirs\n", "Known links\nleft,right\n", "Links\n\n"], ids=["bare", "header", "both", "title"]
)
def test_the_printed_command_gives_the_promised_pairs(run, catalogues, tmp_path, head):
    (tmp_path / "truth.csv").write_text(head + "".join(f"{b},{a}\n" if head else f"{a},{b}\n" for a, b in catalogues))
    tune = ("tune", "ours", "--against", "theirs", "--truth", "truth.csv")
    told = run(*tune)
    best = next(csv.DictReader(told.lines))
    assert (best["unit"], best["f1"]) == ("char", "1.0")
    run(*shlex.split(told.err.partition("To change the settings: lshdb ")[2]))
    found = run("pairs", "ours", "--against", "theirs", "--one-to-one").lines[1:]
    assert sorted(tuple(line.split(",")[:2]) for line in found) == sorted(catalogues)
    assert "rebuild" not in run(*tune, "--format", "table").out


def test_precision_counts_every_copy(db):
    texts = db.create("texts")
    texts.add(
        {"a": "one two three", "b": "one two three", "c": "one two three", "d": "One two three", "e": "", "f": ""}
    )
    assert texts.tune(truth=[("a", "b"), ("b", "a"), ("e", "f")]).trials[0][7:9] == (1 / 6, 1 / 2)
    with pytest.raises(lshdb.NotFoundError, match='no document "z"'):
        texts.tune(truth=[("a", "b"), ("a", "z")])


@pytest.mark.parametrize(
    "content",
    [
        "_id,ltable_id,rtable_id,Label\n0,a,b,1\n1,a,c,-1\n2,d,e,TRUE\n",
        "paper_id,citation_id,confidence,match\na,b,0.9,Y\na,c,0.2,non-match\nd,e,0.8,y\n",
        ",left,right\n0,a,b\n1,d,e\n",
        "left;right;gold\na;b;1\na;c;0\nd;e;1\n",
        "a b 1\na c 0\nd e 1\n",
        "a,b,0.9\nd,e,1.0\n",
    ],
)
def test_the_forms_of_a_truth_file(tmp_path, content):
    (tmp_path / "truth.csv").write_text(content)
    assert lshdb.read_pairs(tmp_path / "truth.csv") == [("a", "b"), ("d", "e")]


def test_a_label_that_is_unclear_is_refused(tmp_path):
    (tmp_path / "truth.csv").write_text("left,right,label\na,b,1\na,c,maybe\n")
    with pytest.raises(lshdb.BadRecordError, match="a,c,maybe"):
        lshdb.read_pairs(tmp_path / "truth.csv")


def test_links_beyond_the_sample_do_not_count_as_false(db, catalogues):
    assert db["ours"].tune(against="theirs", truth=catalogues, sample=25).trials[0].f1 == 1
    assert db["ours"].tune(against=db.create("empty")).trials[0].pairs == 0
