"""``tune``: tries other settings on a sample of the stored documents, and says which to choose.

Without known pairs it shows what each threshold would find. With them it also tries other units and shingle sizes, and
ranks all the trials by their F1 score against those pairs. It changes nothing, and ends with the command that would.
"""

import shlex
from collections.abc import Iterable
from typing import Any

import numpy as np

from lshdb.index.generations import Generation
from lshdb.index.search.all_pairs import check_comparable
from lshdb.jobs.tuning.lengths import why_too_short
from lshdb.jobs.tuning.sampling import IdPair, Side, known_pairs, sampled_sides
from lshdb.postgres.session import Session
from lshdb.results import Trial, Tuning
from lshdb.settings import Options, Settings, resolve
from lshdb.sketch.arrays.ragged import Int64s
from lshdb.sketch.banding import Banding, lowest_threshold
from lshdb.sketch.joins.trials import Agreement, Sample
from lshdb.sketch.shingles import Sets
from lshdb.spelling import option

_THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_FINER_THRESHOLDS = (0.25, 0.35, 0.45, 0.55, 0.65, 0.75, 0.85)  # with known pairs
# For a collection of each unit, the units and shingle sizes to try.
_FOR_TEXT: dict[str, tuple[int, ...]] = {"word": (1, 2, 3, 5), "char": (3, 4, 5, 8)}
_SHINGLINGS: dict[str, dict[str, tuple[int, ...]]] = {
    "word": _FOR_TEXT,
    "char": _FOR_TEXT,
    "code": {"code": (3, 5, 8)},
    "byte": {"byte": (4, 8, 16)},
}
_QUERIES = 4000  # Without known pairs, only so many documents of the sample are searched for.
_NEARLY_ALL = 0.95


def tune(
    session: Session,
    generations: list[Generation],
    asked: Options,
    truth: Iterable[tuple[Any, Any]] | None,
    most: int,
) -> Tuning:
    """For one collection, or for the pairs between two. ``most`` is the size of each one's sample.

    ``asked`` may have a threshold, and bands with rows, to try beside the usual ones.
    """
    current = generations[0].settings
    threshold = asked.get("threshold")
    is_across = len(generations) > 1
    shinglings = _shinglings(generations, has_truth=truth is not None)
    all_pairs = [] if truth is None else known_pairs(session, generations[0], generations[-1], truth)
    one_to_one = is_across and _are_one_to_one(all_pairs)
    sides, pairs = sampled_sides(session, generations, all_pairs, most)
    copies = np.concatenate([side.copies for side in sides])
    has_own_bands = (asked.get("bands"), asked.get("rows")) != (None, None)
    bandings = _bandings(current, None if has_own_bands else threshold, has_pairs=bool(pairs))
    if has_own_bands:
        own = resolve(asked, current)
        bandings = dict(sorted({**bandings, own.threshold: own.banding}.items()))

    trials = []
    for settings in shinglings:
        sets = Sets.stack([side.sets(session, settings) for side in sides])
        split = len(sides[0].ids) if is_across else None
        sample = Sample(sets, min(bandings), len(sets) if pairs else _QUERIES, split)
        agreement = Agreement(sample, _as_nodes(pairs, sides), copies, is_across, one_to_one) if pairs else None
        for tried, score in sample.scores(bandings).items():
            against_truth = agreement.at(tried) if agreement else (None, None, None)
            fields = [tried, *bandings[tried], *score, *against_truth, settings.unit, settings.shingle_size]
            trials.append(Trial._make(fields))
        if settings is current:
            queries = sample.queries
            median_shingles = int(np.median(sets.shingles.sizes)) if len(sets) else 0

    if pairs:
        trials.sort(key=lambda trial: (-(trial.f1 or 0), _distance(trial, current)))
        wanted, advice = _from_the_best(trials[0], all(side.is_whole for side in sides), one_to_one)
    else:
        wanted, advice = _from_the_length(current, median_shingles)
        wanted["threshold"] = threshold
    if has_own_bands and (wanted["threshold"] or current.threshold) == own.threshold:
        wanted |= {"bands": own.bands, "rows": own.rows}
    return Tuning(len(copies), queries, median_shingles, trials, advice, _command(generations, wanted))


def _are_one_to_one(pairs: list[IdPair]) -> bool:
    """Whether hardly any document is in two known pairs, as when two catalogues list the same things."""
    return bool(pairs) and all(len(set(ids)) >= _NEARLY_ALL * len(pairs) for ids in zip(*pairs, strict=True))


def _bandings(current: Settings, asked: float | None, has_pairs: bool) -> dict[float, Banding]:
    """The thresholds to try, rising, each with the bands that a collection would get for it."""
    thresholds = {lowest_threshold(), *_THRESHOLDS, current.threshold}
    if has_pairs:
        thresholds.update(_FINER_THRESHOLDS)
    if asked:
        thresholds.add(asked)
    return {
        threshold: current.banding if threshold == current.threshold else resolve({"threshold": threshold}).banding
        for threshold in sorted(thresholds)
    }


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
    why = why_too_short(current, shingles)
    if not why:
        return {}, []
    if current.store_text:
        return {"unit": "char"}, [f"{why} Character shingles suit them better: {option('unit', 'char')}."]
    return {}, [f"{why} Load them into a collection with {option('unit', 'char')}."]


def _shinglings(generations: list[Generation], has_truth: bool) -> list[Settings]:
    """The settings whose shingles are tried. The present ones come first, and are the only ones without known pairs."""
    current = generations[0].settings
    can_change = has_truth and all(side.settings.store_text for side in generations)
    if len(generations) > 1:
        other = generations[1].settings
        if can_change and other.kind == current.kind:  # The two need not agree in what is about to be chosen.
            other = other._replace(unit=current.unit, shingle_size=current.shingle_size, word_rules=current.word_rules)
        check_comparable(generations[0], generations[1]._replace(settings=other))

    shinglings = [current]
    if can_change:
        for unit, sizes in _SHINGLINGS.get(current.unit, {}).items():
            for size in sizes:
                if (unit, size) != (current.unit, current.shingle_size):
                    shinglings.append(resolve({"unit": unit, "shingle_size": size}, current))
    return shinglings


def _as_nodes(pairs: list[IdPair], sides: list[Side]) -> Int64s:
    """Shape (pairs, 2). The nodes of a second side are numbered after those of the first."""
    ours = {key: node for node, key in enumerate(sides[0].ids)}
    theirs = {key: node for node, key in enumerate(sides[1].ids, start=len(ours))} if len(sides) > 1 else ours
    return np.array([(ours[a], theirs[b]) for a, b in pairs], np.int64)


def _distance(trial: Trial, current: Settings) -> tuple[float, bool, int]:
    """Of equally good settings, the one that changes least is best."""
    return (
        round(abs(trial.threshold - current.threshold), 6),
        trial.unit != current.unit,
        abs(trial.shingle_size - current.shingle_size),
    )


def _command(generations: list[Generation], wanted: Options) -> str:
    """The ``lshdb rebuild`` that gives these settings.

    It names only what has to change, and is empty if nothing has.
    """
    changes: Any = {}
    # A new unit brings its own usual shingle size, so each setting is compared with what the earlier changes give.
    for name in ("threshold", "unit", "shingle_size"):
        value = wanted.get(name)
        if value and any(getattr(resolve(changes, side.settings), name) != value for side in generations):
            changes[name] = value
    banding = wanted.get("bands"), wanted.get("rows")
    if all(banding) and any(resolve(changes, side.settings).banding != banding for side in generations):
        changes["bands"], changes["rows"] = banding

    # Collections with different word rules cannot be compared, and any rebuild moves one to the latest rules.
    rules_differ = len({side.settings.word_rules for side in generations}) > 1
    names = [
        side.name
        for side in generations
        if rules_differ or any(getattr(side.settings, name) != value for name, value in changes.items())
    ]
    flags = []
    for name, value in changes.items():
        flags += [f"--{name.replace('_', '-')}", str(value)]
    return shlex.join(["lshdb", "rebuild", *names, *flags]) if names else ""
