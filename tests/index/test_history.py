"""After any history of writes, the stored state is that of a fresh load."""

import json
from collections import Counter

import pytest
from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

import lshdb
from lshdb.index import hot_buckets
from lshdb.index.write import singly
from tests import oracle

ids = st.integers(0, 24).map(str)
# Overlapping ranges form chains, so removals split clusters.
contents = st.just([]) | st.builds(
    lambda start, size: list(range(start, start + size)), st.integers(0, 12), st.integers(10, 12)
)


@pytest.fixture(params=[256, 3], ids=["ordinary buckets", "hot buckets in runs"])
def hot_bucket(request, monkeypatch, constant):
    constant("hot_bucket_size", request.param)
    if request.param < hot_buckets.HOT_SIZE:
        request.getfixturevalue("packed")
    monkeypatch.setattr(hot_buckets, "HOT_SIZE", request.param)
    monkeypatch.setattr(hot_buckets, "SKETCHES_AT_A_TIME", 2 * request.param + 2)


def assert_matches(collection, model, different=()):
    pairs = oracle.findable_pairs(model, collection.settings)
    assert set(collection.clusters()) == oracle.components(pairs, model)
    pairs = oracle.without(pairs, different)
    assert oracle.scores(collection.pairs()) == pairs
    assert {row.id: row.duplicate_of for row in collection.dedup()} == oracle.greedy_duplicates(pairs, model)
    assert [document.id for document in collection] == list(model)


def add_screened(collection, model, documents, batch_size, verdicts=None):
    """Whatever is refused matches a document that stays, and a new document that is let in matches none."""
    before = dict(model)
    duplicates = {
        row.id: row for row in collection.add(documents, skip_duplicates=True, batch_size=batch_size).duplicates
    }
    model.update((key, items) for key, items in documents.items() if key not in duplicates)
    order = [document.id for document in collection]
    assert order[: len(before)] == list(before)
    for key in order:  # a record that was judged again comes later than its place in the source
        model[key] = model.pop(key)
    for key, items in documents.items():
        others = {other: model[other] for other in model if other != key}
        pairs = oracle.findable_pairs(others | {key: items}, collection.settings)
        pairs = oracle.without(pairs, verdicts.different(others | {key: items}) if verdicts else ())
        originals = {a: score for (a, b), score in pairs.items() if b == key}
        if key in duplicates:
            assert originals[duplicates[key].duplicate_of] == duplicates[key].similarity
        elif key not in before:
            assert originals.keys() <= before.keys() & documents.keys()  # which may have been edited afterwards
    if not before.keys() & documents.keys():
        assert not any(
            key in duplicates and duplicates[key].duplicate_of in list(documents)[at:]
            for at, key in enumerate(documents)
        )


class Verdicts:
    """A verdict is about two texts. It waits while a document is gone, and ends when one has another text."""

    def __init__(self):
        self._given = {}  # by pair: the verdict, and the text of each id

    def give(self, pair, verdict, model):
        self._given[frozenset(pair)] = (verdict, {key: model[key] for key in pair})

    def lapse(self, model):
        self._given = {
            pair: (verdict, texts)
            for pair, (verdict, texts) in self._given.items()
            if all(model.get(key, text) == text for key, text in texts.items())
        }

    def holding(self, model):
        return {
            pair: verdict
            for pair, (verdict, texts) in self._given.items()
            if verdict and all(model.get(key) == text for key, text in texts.items())
        }

    def different(self, model):
        return {pair for pair, verdict in self.holding(model).items() if verdict == "different"}


class Keys:
    """Checks each step's keys against those before it."""

    def __init__(self, db):
        self._db = db
        self.before = {}  # by key: the members, and the time of the last change
        self._ended = set()

    def check(self, step, edited):
        """A step is an "add" of new documents, a "removal", an "edit", a "rebuild", a "review", or "several" writes."""
        rows = self._db.sql("SELECT key, changed_at, id FROM lshdb.clusters WHERE collection = 'sets'").rows
        now = {key: ({row[2] for row in rows if row[0] == key}, time) for key, time, _ in rows}
        assert not now.keys() & self._ended
        assert step != "rebuild" or not now.keys() & self.before.keys()
        for key, (members, time) in self.before.items() if step != "rebuild" else ():
            if key in now and now[key][0] != members:
                assert now[key][1] > time
            parts = {other: ids for other, (ids, _) in now.items() if ids & (members - edited)}
            rivals = [
                len(ids)
                for other, (ids, _) in self.before.items()
                if other != key and any(ids & part for part in parts.values())
            ]
            if step in ("add", "removal", "edit") and parts and not rivals:
                assert len(now[key][0]) >= max(map(len, parts.values())), "the largest part keeps the key"
            if step == "add" and rivals:
                assert (key in now) >= (len(members) > max(rivals)), "the largest of those that merge keeps its key"
                assert (key in now) <= (len(members) >= max(rivals))
            if step == "review":
                assert now[key] == (members, time)
        self._ended |= self.before.keys() - now.keys()
        self.before = now


class Texts:
    """A word collection, given and modelled as lists of numbers. Its oracle is over the texts' own shingles."""

    def __init__(self, collection):
        self.collection = collection

    def __getattr__(self, name):
        return getattr(self.collection, name)

    def __iter__(self):
        return iter(self.collection)

    def add(self, documents, **options):
        return self.collection.add(oracle.as_texts(documents), **options)

    def sync(self, documents, **options):
        return self.collection.sync(oracle.as_texts(documents), **options)


@pytest.mark.parametrize("unit", ["item", "word"])
@pytest.mark.soak
def test_any_history_of_writes_gives_the_pairs_and_clusters_of_a_fresh_load(db, hot_bucket, unit):
    wrap, used = Texts if unit == "word" else lambda collection: collection, Counter()

    class History(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.sets, self.model = wrap(db.create("sets", unit=unit)), {}
            self.verdicts, self.keys = Verdicts(), Keys(db)
            self.step, self.edited = "several", set()

        @rule(documents=st.dictionaries(ids, contents, max_size=15), batch_size=st.sampled_from([None, 1, 4, 100]))
        def add(self, documents, batch_size):
            self.sets.add(documents, batch_size=batch_size)
            self.edited = documents.keys() & self.model.keys()
            if len(documents) == 1 or (batch_size == 100 and singly.MOST_DOCUMENTS == 1):
                self.step = "edit" if self.edited else "add"
            self.model.update(documents)

        @rule(documents=st.dictionaries(ids, contents, max_size=10), batch_size=st.sampled_from([None, 3]))
        def add_skipping_duplicates(self, documents, batch_size):
            add_screened(self.sets, self.model, documents, batch_size, self.verdicts)

        @rule(every=st.integers(1, 2), batch_size=st.sampled_from([None, 2]))
        def judge_all_different_and_bring_some_back_through_the_gate(self, every, batch_size):
            pairs = list(oracle.findable_pairs(self.model, self.sets.settings))
            for pair in pairs:
                self.verdicts.give(pair, "different", self.model)
            self.sets.review((*pair, "different") for pair in pairs)
            documents = {
                key: self.model.pop(key) for key in sorted({key for pair in pairs[:3] for key in pair})[::every]
            }
            self.sets.remove(documents)
            assert self.sets.add(documents, skip_duplicates=True, batch_size=batch_size).added == len(documents)
            self.model.update(documents)
            used["return"] += bool(documents)

        @rule(keys=st.sets(ids, max_size=6))
        def remove(self, keys):
            assert self.sets.remove(keys) == len(keys & self.model.keys())
            self.step = "removal" if len(keys) == 1 or singly.MOST_DOCUMENTS == 1 else "several"
            self.model = {key: items for key, items in self.model.items() if key not in keys}

        @rule(
            verdicts=st.lists(st.sampled_from(["different", "different", "same", None]), min_size=2),
            every=st.integers(1, 3),
        )
        def review(self, verdicts, every):
            pairs = list(oracle.findable_pairs(self.model, self.sets.settings))[::every]
            self.sets.review((*pair, verdict) for pair, verdict in zip(pairs, verdicts, strict=False))
            for pair, verdict in zip(pairs, verdicts, strict=False):
                self.verdicts.give(pair, verdict, self.model)
            self.step = "review"
            used["review"] += bool(pairs)

        @rule(changed=st.dictionaries(ids, contents, max_size=8), gone=st.sets(ids), force=st.booleans())
        def sync(self, changed, gone, force):
            source = {key: items for key, items in self.model.items() if key not in gone} | changed
            lacking = self.model.keys() - source.keys()
            if 2 * len(lacking) > len(self.model) and not force:
                with pytest.raises(lshdb.LshdbError, match="nothing was changed"):
                    self.sets.sync(source)
                return
            assert self.sets.sync(source, force=force).removed == len(lacking)
            self.model = {key: source[key] for key in self.model | source if key in source}
            used["sync"] += bool(lacking)

        @rule(threshold=st.sampled_from([0.6, 0.8]), size=st.sampled_from([2, 3]))
        def rebuild(self, threshold, size):
            self.sets.rebuild(threshold=threshold, shingle_size=size if unit == "word" else None)
            self.step = "rebuild"
            used["rebuild"] += bool(self.model)

        @rule(keep=st.sampled_from(["oldest", "newest"]))
        def delete_duplicates(self, keep):
            order = list(self.model)[:: 1 if keep == "oldest" else -1]
            pairs = oracle.findable_pairs(self.model, self.sets.settings)
            dropped = oracle.greedy_duplicates(oracle.without(pairs, self.verdicts.different(self.model)), order)
            assert {row.id: row.duplicate_of for row in self.sets.dedup(keep=keep, delete=True)} == dropped
            self.model = {key: items for key, items in self.model.items() if key not in dropped}
            used["dedup"] += bool(dropped)

        @invariant()
        def agrees_with_brute_force(self):
            self.verdicts.lapse(self.model)
            assert_matches(self.sets, self.model, self.verdicts.different(self.model))
            reviews = db.sql("SELECT id_a, id_b, verdict FROM lshdb.reviews").rows
            assert {frozenset(row[:2]): row[2] for row in reviews} == self.verdicts.holding(self.model)
            self.keys.check(self.step, self.edited)
            self.step, self.edited = "several", set()

        def teardown(self):
            try:
                fresh = wrap(db.create("fresh", **self.sets.settings._asdict()))
                fresh.add(self.model)
                assert list(fresh.clusters()) == list(self.sets.clusters())
                assert self.sets.check() == []
            finally:
                db.drop("sets")
                db.drop("fresh")

    run_state_machine_as_test(
        seed(oracle.SEED)(History) if oracle.SEED else History,
        settings=settings(max_examples=9, stateful_step_count=18),
    )
    if not oracle.SEED:  # a fresh seed may leave one of these steps out
        assert set(+used) == {"sync", "rebuild", "dedup", "review", "return"}


@pytest.mark.parametrize("shape", ["star", "template", "chain"])
@pytest.mark.soak
def test_a_long_history_of_skewed_sets_equals_a_fresh_load(db, hot_bucket, shape):
    generator, sets, model = oracle.seeded(shape), db.create("sets", unit="item"), {}

    def content():
        if shape == "chain":
            return list(range(start := generator.randrange(120), start + 20))
        return sorted(
            {
                *range(24),
                *(generator.randrange(100, 125) for _ in range(generator.randrange(1, 6) if shape == "star" else 8)),
            }
        )

    for step in range(24):
        documents = {str(generator.randrange(150)): content() for _ in range(generator.choice([1, 5, 40]))}
        if step % 4 == 3:
            sets.remove(documents)
            model = {key: items for key, items in model.items() if key not in documents}
        elif step % 8 == 6 and len(documents) < 10:
            add_screened(sets, model, documents, None)
        else:
            sets.add(documents)
            model.update(documents)
        assert_matches(sets, model)
    sets.add((key, items, {"new": "metadata"}) for key, items in model.items())
    assert_matches(sets, model)
    assert sets.check() == []
    queries = list(model.values())[:20]
    assert sets.search_many(queries) == [sets.search(query) for query in queries]


@pytest.mark.parametrize("method", ["add", "sync"])
def test_scattered_changes_in_a_large_load_and_the_last_record_wins(db, method):
    texts, documents = db.create("texts"), {str(number): f"text number {number}" for number in range(30_000)}
    texts.add(documents)
    records = [(key, f"changed {key}" if int(key) % 1000 == 0 else text) for key, text in documents.items()]
    result = getattr(texts, method)([*records, ("20000", documents["20000"]), ("new", "one more")], ids="last")
    assert (result.added, result.repeated) == (1, 1)
    assert {document.id: document.text for document in texts} == dict(records) | {
        "20000": documents["20000"],
        "new": "one more",
    }


def test_a_template_hot_bucket_across_batches(db):
    shared = list(range(80))
    documents = {str(n): [*shared, *(f"{n % 5990}-{i}" for i in range(20 + n // 5990))] for n in range(6000)}
    for screened in (False, True):
        sets = db.create(f"screened {screened}", unit="item")
        found = sets.add(documents, batch_size=2500, skip_duplicates=screened).duplicates or [
            (b, a, s) for a, b, s in sets.pairs()
        ]
        assert sorted(found) == [(str(5990 + n), str(n), 100 / 101) for n in range(10)]
    assert db.check() == []


def test_large_batches_of_a_first_load_meet_every_earlier_one(db):
    documents = {str(n): [f"{n}-{i}" for i in range(20)] for n in range(4500)}
    copies = [("1", "1501"), ("2", "3002"), ("1503", "3003")]
    for original, copy in copies:
        documents[copy] = [*documents[original], "extra"]
    sets = db.create("sets", unit="item")
    sets.add(documents, batch_size=1500)
    assert sorted(sets.pairs()) == sorted((a, b, 20 / 21) for a, b in copies)


def test_a_record_refused_for_a_text_that_is_then_replaced_is_kept(db, tmp_path):
    texts, kept = db.create("texts"), tmp_path / "kept.jsonl"
    texts.add({number: oracle.sentence(number) for number in range(5)})
    # Each takes over the text of the next, which frees it only afterwards.
    shifted = [(number, oracle.sentence(number + 1)) for number in range(-1, 5)]
    assert texts.add(shifted, skip_duplicates=True, kept=kept, batch_size=2) == (1, 5, 0, 0, 0, [])
    assert [json.loads(line)["id"] for line in kept.read_text().splitlines()] == list(range(-1, 5))


def test_stored_copies_may_change_their_metadata_through_the_gate(db):
    texts = db.create("texts")
    texts.add({"a": "the same", "b": "the same"})
    assert texts.add([(key, "the same", {"n": 1}) for key in "ab"], skip_duplicates=True).updated == 2


def test_a_refused_sync_changes_nothing_however_often_it_runs(db):
    texts = db.create("texts")
    texts.add(oracle.texts(20))
    before = oracle.state(texts)
    for _ in range(2):
        with pytest.raises(lshdb.LshdbError, match="nothing was changed"):
            texts.sync({"d0": "other", **dict.fromkeys(range(50), "wrong")})
    assert oracle.state(texts) == before


def test_a_hot_bucket_forgets_an_exception_that_has_left(db, sql):
    sets, core = db.create("sets", unit="item"), list(range(100))
    sets.add({number: [*core, f"own {number}"] for number in range(400)})
    sets.add({number: [*core, *(f"{number}-{i}" for i in range(28))] for number in range(400, 410)})
    assert sql("SELECT max(cardinality(exceptions)) > 0 FROM lshdb.hot_buckets") == [(True,)]
    sets.remove(range(400, 410))
    assert sql("SELECT max(cardinality(exceptions)) FROM lshdb.hot_buckets") == [(0,)]


@pytest.mark.parametrize("batch_size", [None, 100], ids=["small writes", "batches"])
@pytest.mark.soak
def test_the_largest_part_keeps_the_key_through_a_history_of_chains(db, monkeypatch, batch_size):
    if batch_size:
        monkeypatch.setattr(singly, "MOST_DOCUMENTS", 0)
    generator, sets, keys, stored = oracle.seeded(5), db.create("sets", unit="item"), Keys(db), set()
    for _ in range(120):
        chosen = {str(generator.randrange(30)) for _ in range(3 if batch_size else 1)}
        if generator.random() < 0.3:
            sets.remove(chosen)
            keys.check("removal", set())
            stored -= chosen
        else:
            starts = {key: generator.randrange(28) for key in sorted(chosen)}
            sets.add({key: list(range(start, start + 20)) for key, start in starts.items()})
            keys.check("edit" if chosen & stored else "add", chosen & stored)
            stored |= chosen
    assert sets.check() == []
