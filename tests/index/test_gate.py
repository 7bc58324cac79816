"""``skip_duplicates`` behaves alike at every size."""

import json

import pytest

import lshdb
from tests import oracle
from tests.oracle import sentence

FILLERS = {f"filler{number}": sentence(100 + number) for number in range(20)}
sizes = pytest.mark.parametrize("others", [{}, {"filler": sentence(100)}, FILLERS], ids=["one", "two", "a batch"])


@sizes
def test_a_misspelt_filter_key_is_an_error(db, others):
    texts = db.create("texts")
    texts.add([("a", sentence(1), {"status": "open"})])
    with pytest.raises(lshdb.UsageError, match='has the key "staus"'):
        texts.add({"b": sentence(1)} | others, skip_duplicates=True, where={"staus": "open"})
    assert len(texts.add({"b": sentence(1)} | others, skip_duplicates=True, where={"status": "open"}).duplicates) == 1


@sizes
@pytest.mark.parametrize("gate", [False, True])
def test_the_result_is_plain_data(db, others, gate):
    texts = db.create("texts")
    texts.add({"a": sentence(1)})
    result = texts.add({"b": sentence(1)} | others, skip_duplicates=gate)
    assert type(result.duplicates) is list
    assert json.loads(json.dumps(result._asdict()))["duplicates"] == [["b", "a", 1]] * gate


@sizes
def test_an_original_and_its_copy_can_be_edited(db, others):
    texts = db.create("texts")
    texts.add({"other": sentence(2), "y1": sentence(1), "y2": sentence(1)})
    assert texts.add({"y1": sentence(1, 41)} | others, skip_duplicates=True).updated == 1
    assert texts.add({"y2": sentence(1, 42)} | others, skip_duplicates=True).updated == 1
    assert texts.add({"y1": sentence(2)} | others, skip_duplicates=True).duplicates == [("y1", "other", 1)]
    assert [member.id for member in texts.clusters()] == ["y1", "y2"]


@sizes
def test_an_edit_into_another_scope_has_not_matched_that_scope_before(db, others):
    texts = db.create("texts", scope="tenant")
    texts.add([("a", sentence(1), {"tenant": 1}), ("b", sentence(1), {"tenant": 2})])
    records = [(key, text, {"tenant": 1}) for key, text in ({"b": sentence(1)} | others).items()]
    assert texts.add(records, skip_duplicates=True).duplicates == [("b", "a", 1)]


def one_at_a_time(model, records, settings):
    """The ids that the gate refuses, by brute force. ``model`` is in the order of age, and is brought up to date."""
    refused = set()
    for key, items in records.items():
        older = list(model)[: list(model).index(key)] if key in model else list(model)
        pairs = oracle.findable_pairs({other: model[other] for other in older} | {key: items}, settings)
        originals = [first for first, second in pairs if second == key]
        before = set(model.get(key, ()))
        if any(not before or oracle.jaccard(before, set(model[other])) < settings.threshold for other in originals):
            refused.add(key)
        else:
            model[key] = items
    return refused


@pytest.mark.parametrize("count", [12, 40])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.soak
def test_edits_and_new_records_are_judged_as_if_one_at_a_time(db, monkeypatch, seed, count):
    monkeypatch.setattr("lshdb.jobs.pipeline.verdicts.Verdicts.retries", lambda *_: iter(()))
    generator, sets = oracle.seeded(seed), db.create("sets", unit="item")

    def some(count):
        starts = [generator.randrange(9) * 100 + generator.randrange(6) for _ in range(count)]
        keys = map(str, generator.sample(range(60), count))
        sizes = [generator.choice([0, 20, 20, 21, 22]) for _ in starts]
        return {key: [*range(start, start + size)] for key, start, size in zip(keys, starts, sizes, strict=True)}

    sets.add(model := some(20))
    for _ in range(3):
        records = some(count)
        refused = {duplicate.id for duplicate in sets.add(records, skip_duplicates=True).duplicates}
        assert refused == one_at_a_time(model, records, sets.settings)
    assert set(sets.clusters()) == oracle.components(oracle.findable_pairs(model, sets.settings), model)
