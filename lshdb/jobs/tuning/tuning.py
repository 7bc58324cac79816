"""Other thresholds, and with known pairs other shingles, tried on a sample of the stored documents."""

import shlex
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from lshdb.index.generations import Generation
from lshdb.index.search.all_pairs import check_comparable
from lshdb.jobs.tuning.sampling import Side, known_pairs, sampled_sides
from lshdb.postgres.session import Session
from lshdb.results import Trial, Tuning
from lshdb.settings import Options, Settings, resolve
from lshdb.sketch.arrays.ragged import Array
from lshdb.sketch.banding import lowest_threshold
from lshdb.sketch.joins.trials import Agreement, Sample
from lshdb.sketch.shingles import Sets
from lshdb.spelling import option

_THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_FINER = (0.25, 0.35, 0.45, 0.55, 0.65, 0.75, 0.85)  # with known pairs
_OF_TEXT: dict[str, tuple[int, ...]] = {"word": (1, 2, 3, 5), "char": (3, 4, 5, 8)}
_SHINGLES: dict[str, dict[str, tuple[int, ...]]] = {
    "word": _OF_TEXT,
    "char": _OF_TEXT,
    "code": {"code": (3, 5, 8)},
    "byte": {"byte": (4, 8, 16)},
}
_FEW_SHINGLES = 10
_QUERIES = 4000  # without known pairs
_MOSTLY = 0.95


def tune(
    session: Session,
    generations: list[Generation],
    threshold: float | None,
    truth: Iterable[tuple[Any, Any]] | None,
    most: int,
) -> Tuning:
    """For one collection, or for the pairs between two."""
    current, is_across = generations[0].settings, len(generations) > 1
    shinglings = _shinglings(generations, truth is not None)
    pairs = [] if truth is None else known_pairs(session, generations[0], generations[-1], truth)
    one_to_one = (
        is_across and bool(pairs) and all(len(set(ids)) >= _MOSTLY * len(pairs) for ids in zip(*pairs, strict=True))
    )
    sides, pairs = sampled_sides(session, generations, pairs, most)
    known, copies = _as_nodes(pairs, sides), np.concatenate([side.copies for side in sides])
    thresholds = {lowest_threshold(), *_THRESHOLDS, *(_FINER if pairs else ()), threshold} - {None, current.threshold}
    bandings = {value: resolve({"threshold": value}).banding for value in thresholds if value}
    bandings = dict(sorted((bandings | {current.threshold: current.banding}).items()))
    trials, queries, medians = [], [], []
    for settings in shinglings:
        sets = Sets.stack([side.sets(session, settings) for side in sides])
        sample = Sample(sets, min(bandings), len(sets) if pairs else _QUERIES, len(sides[0].ids) if is_across else None)
        agreement = Agreement(sample, known, copies, is_across, one_to_one) if pairs else None
        for value, score in sample.scores(bandings).items():
            against_truth = agreement.at(value) if agreement else (None, None, None)
            trials.append(Trial._make([value, *bandings[value], *score, *against_truth, *settings[1:3]]))
        queries.append(sample.queries)
        medians.append(int(np.median(sets.shingles.sizes)) if len(sets) else 0)
    if pairs:
        trials.sort(key=lambda trial: (-(trial.f1 or 0), *_distance(trial, current)))
        wanted, advice = _from_the_best(trials[0], all(side.is_whole for side in sides), one_to_one)
    else:
        wanted, advice = _from_the_length(current, medians[0])
        wanted["threshold"] = threshold
    return Tuning(len(copies), queries[0], medians[0], trials, advice, _command(generations, wanted))


def _from_the_best(best: Trial, is_whole: bool, one_to_one: bool) -> tuple[Options, list[str]]:
    advice = []
    if not is_whole:
        advice.append(f"Precision counts only the sample's false pairs, so it is too high. Raise {option('sample')}.")
    if one_to_one:
        advice.append(
            "Hardly any document is in two known pairs, so each was given only its best match. "
            f"List the pairs with {option('one_to_one', True)} to get that."
        )
    return {"unit": best.unit, "shingle_size": best.shingle_size, "threshold": best.threshold}, advice


def _from_the_length(current: Settings, shingles: int) -> tuple[Options, list[str]]:
    if not (current.unit == "word" and 0 < shingles < _FEW_SHINGLES):
        return {}, []
    why = f"The texts are very short (a median of {shingles} shingles), so one changed word or space hides a match."
    if current.store_text:
        return {"unit": "char"}, [f"{why} Character shingles suit them better: {option('unit', 'char')}."]
    return {}, [f"{why} Load them into a collection with {option('unit', 'char')}."]


def _shinglings(generations: list[Generation], has_truth: bool) -> list[Settings]:
    """The present one comes first. Two collections need not agree in what is about to be chosen."""
    current, can_change = generations[0].settings, has_truth and all(side.settings.store_text for side in generations)
    if len(generations) > 1:
        other = generations[1].settings
        if can_change and other.kind == current.kind:
            other = other._replace(unit=current.unit, shingle_size=current.shingle_size, word_rules=current.word_rules)
        check_comparable(generations[0], generations[1]._replace(settings=other))
    return [
        current,
        *(
            resolve({"unit": unit, "shingle_size": size}, current)
            for unit, sizes in (_SHINGLES.get(current.unit, {}) if can_change else {}).items()
            for size in sizes
            if (unit, size) != (current.unit, current.shingle_size)
        ),
    ]


def _as_nodes(pairs: list[tuple[str, str]], sides: list[Side]) -> Array:
    ours, theirs = ({key: at for at, key in enumerate(side.ids)} for side in (sides[0], sides[-1]))
    return np.array([(ours[a], theirs[b] + len(ours) * (len(sides) > 1)) for a, b in pairs], np.int64)


def _distance(trial: Trial, current: Settings) -> Iterator[float]:
    """Of equally good settings, the one that changes least is best."""
    yield round(abs(trial.threshold - current.threshold), 6)
    yield trial.unit != current.unit
    yield abs(trial.shingle_size - current.shingle_size)


def _command(generations: list[Generation], wanted: Options) -> str:
    """It names only what has to change, and is empty if nothing has."""
    changes: Any = {}
    for name in ("threshold", "unit", "shingle_size"):
        value = wanted.get(name)
        if value and any(getattr(resolve(changes, side.settings), name) != value for side in generations):
            changes[name] = value
    are_apart = len({side.settings.word_rules for side in generations}) > 1
    names = [
        side.name
        for side in generations
        if are_apart or any(getattr(side.settings, name) != value for name, value in changes.items())
    ]
    flags = [word for name, value in changes.items() for word in (f"--{name.replace('_', '-')}", str(value))]
    return shlex.join(["lshdb", "rebuild", *names, *flags]) if names else ""
