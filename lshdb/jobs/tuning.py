"""``tune``: other thresholds tried on a sample of the stored documents."""

import shlex
from collections.abc import Iterable
from typing import Any

import numpy as np

from lshdb import spelling
from lshdb.errors import UsageError
from lshdb.index import reading
from lshdb.index.admin import statistics
from lshdb.index.generations import Generation
from lshdb.postgres.session import Session
from lshdb.records.entries import as_id
from lshdb.results import Trial, Tuning
from lshdb.settings import Settings, resolve
from lshdb.sketch.arrays.ragged import Array
from lshdb.sketch.joins.buckets import Buckets
from lshdb.sketch.joins.edges import banded_edges
from lshdb.sketch.joins.graph import Graph
from lshdb.sketch.joins.jaccard import jaccard
from lshdb.sketch.joins.trials import Sample
from lshdb.sketch.shingles import Sets

_THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_FEW_SHINGLES = 10


def tune(
    session: Session,
    generation: Generation,
    threshold: float | None,
    truth: Iterable[tuple[Any, Any]] | None,
    most: int,
) -> Tuning:
    current = generation.settings
    options = {
        value: resolve({"threshold": value}, current) for value in (*_THRESHOLDS, *([threshold] if threshold else []))
    }
    options[current.threshold] = current
    sketches, complete = statistics.sample(session, generation, most)
    known = None if truth is None else _known_pairs(session, generation, truth)
    if known is not None:
        sketches = np.concatenate([sketches, np.setdiff1d(known, [*sketches, generation.blank])])
    sets = reading.sets(session, sketches)
    sample = Sample(sets, min(options), max(option.banding.num_perm for option in options.values()))
    copies = None if known is None else reading.owners(session, sketches).ordinals.sizes
    trials = []
    for _, option in sorted(options.items()):
        score = sample.score(option.threshold, option.banding)
        recall, cost = (score.found / score.pairs, score.candidates / score.pairs) if score.pairs else (None, None)
        trial = Trial(option.threshold, option.bands, option.rows, score.pairs, recall, cost, score.estimate_error)
        if known is not None and copies is not None:
            precision, recall, f1 = _against(option, sets, sample.hashes(option.banding), sketches, copies, known)
            trial = trial._replace(precision=precision, truth_recall=recall, f1=f1)
        trials.append(trial)
    median = int(np.median(sets.shingles.sizes)) if len(sets) else 0
    best = max(trials, key=lambda trial: (trial.f1 or 0, -abs(trial.threshold - current.threshold))).threshold
    command, advice = f"lshdb rebuild {shlex.quote(generation.name)} --threshold {threshold or best}", []
    if current.unit == "word" and 0 < median < _FEW_SHINGLES:
        advice.append(
            f"The texts are very short (a median of {median} shingles), so one changed word or space hides a match. "
            + (
                f"Character shingles suit them better: {spelling.option('unit', 'char')}."
                if current.store_text
                else f"Load them into a collection with {spelling.option('unit', 'char')}."
            )
        )
        command += " --unit char" if current.store_text else ""
    if known is not None and not complete:
        advice.append(
            f"Precision counts only the sample's false pairs, so it is too high. Raise {spelling.option('sample')}."
        )
    return Tuning(len(sets), sample.queries, median, trials, advice, command)


def _known_pairs(session: Session, generation: Generation, truth: Iterable[tuple[Any, Any]]) -> Array:
    """Shape (pairs, 2): their sketches."""
    pairs = {(min(a, b), max(a, b)) for a, b in ((as_id(a), as_id(b)) for a, b, *_ in truth) if a != b}
    if not pairs:
        raise UsageError("There are no known pairs. Give two ids a line.")
    ids = sorted({key for pair in pairs for key in pair})
    sketch_of = reading.sketches_of(session, generation, ids)
    return np.array([[sketch_of[key] for key in pair] for pair in pairs], np.int64)


def _against(
    option: Settings, sets: Sets, hashes: Array, sketches: Array, copies: Array, known: Array
) -> tuple[float, float, float]:
    """Precision, recall and F1 of the pairs of documents that these settings would report."""
    edges = banded_edges(Graph(sets, option.threshold, option.banding), Buckets.of_bands(hashes))
    reported = int((copies * (copies - 1) // 2).sum()) + sum(int(copies[e.first] @ copies[e.second]) for e in edges)
    order = sketches.argsort()
    first, second = order[sketches[order].searchsorted(known[np.isin(known, sketches).all(axis=1)])].T
    right = int(
        ((jaccard(sets, first, second) >= option.threshold) & (hashes[first] == hashes[second]).any(axis=1)).sum()
    )
    return right / reported if reported else 0.0, right / len(known), 2 * right / (reported + len(known))
