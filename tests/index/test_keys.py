"""A cluster's key, by which an analyst follows it. test_history.py checks keys in random histories."""

import pytest


@pytest.fixture(params=[16, 0], ids=["small writes", "batches"])
def sets(request, db, monkeypatch):
    monkeypatch.setattr("lshdb.index.write.singly.MOST_DOCUMENTS", request.param)
    return db.create("sets", unit="item")


@pytest.fixture
def keys(sql):
    return lambda: dict(sql("SELECT id, key FROM lshdb.clusters"))


def link(start):
    """It matches those that start up to two away."""
    return list(range(start, start + 20))


def test_a_key_outlives_all_its_first_members(sets, keys, sql):
    sets.add({0: link(0), 1: link(1)})
    key = keys()["0"]
    for number in range(2, 8):
        sets.add({number: link(number)})
        sets.remove(number - 2)
    assert sql("SELECT id, cluster FROM lshdb.clusters WHERE key = %s ORDER BY id", key) == [("6", "6"), ("7", "6")]


def test_a_cluster_of_two_keeps_its_key_when_one_or_both_are_edited(sets, keys):
    sets.add({"a": link(0), "b": link(1)})
    before = keys()
    sets.add({"b": link(2)})
    assert keys() == before
    sets.add({"a": link(1), "b": link(3)})
    assert keys() == before


def test_a_key_ends_with_its_cluster_and_does_not_follow_one_edited_document(sets, keys):
    sets.add({"a": link(0), "b": link(1), "c": link(100)})
    ended = keys()["a"]
    sets.add({"b": link(101)})
    sets.add({"d": link(1)})
    assert keys().keys() == set("abcd")
    assert ended not in keys().values()


def test_in_a_split_the_part_with_more_documents_keeps_the_key_though_it_has_fewer_texts(sets, keys):
    sets.add({"a": link(0), "b": link(1), "c": link(2), "bridge": link(4), **dict.fromkeys("wxyz", link(6))})
    key = keys()["a"]
    sets.remove("bridge")
    assert {id for id, own in keys().items() if own == key} == set("wxyz")
    sets.add({"bridge": link(4)})
    assert set(keys().values()) == {key}
    assert sets.check() == []


def test_only_a_change_of_members_changes_the_time(sets, sql):
    def changed_at():
        return sql("SELECT changed_at FROM lshdb.clusters WHERE id = 'a'")

    sets.add({"a": link(0), "b": link(1), "c": link(1)})
    before = changed_at()
    sets.update("b", {"read": True})
    sets.add({"elsewhere": link(100)})
    assert changed_at() == before
    sets.remove("c")
    assert changed_at() > before
