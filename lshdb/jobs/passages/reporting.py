"""Gathers what the page about a class shows: each work with its sources, and the pairs of works that share most."""

from __future__ import annotations

import os
from collections import defaultdict

import numpy as np

from lshdb.index import reading
from lshdb.index.snapshots import Snapshots
from lshdb.jobs.passages.works import Class, File, Work
from lshdb.output.pages.essays import Cited, sheet
from lshdb.output.pages.evidence import Essay, Method, Pair, Pairs, Shown, write_evidence
from lshdb.sketch.passages.credit import Turn

_PAIRS_LISTED = 100
_PAIRS_WITH_EVIDENCE = 20
# These are for each text, among the sources that add nothing.
_OTHERS_LISTED = 100
_CLASSMATES_LISTED = 10

_Shares = dict[str, dict[str, float]]  # for each work and each classmate, the share of the work that the classmate has


def write_report(file: str | os.PathLike[str], checked: Class) -> None:
    snapshots = checked.texts.snapshots
    essays = []
    shares: _Shares = defaultdict(dict)
    for work in checked.works(spans=True):
        essays.append(_essay(work, snapshots))
        if not work.is_short:
            shares[work.label] = work.shares_of_classmates()
    essays += [Essay(label, 0, 0, True, [], 0, []) for label in checked.empty()]

    request = checked.texts.request
    generation = snapshots.generation
    method = Method(
        generation.name,
        generation.documents,
        generation.settings,
        request.max_gap,
        request.max_sources,
        request.ignore_quotes,
        request.min_containment,
        has_template=bool(request.template or generation.settings.template),
        has_filter=bool(request.conditions),
        are_submissions=checked.texts.are_submissions,
    )
    stored = checked.stored()
    pairs = _pairs(checked, {label: shares[label] for label in shares if label in stored})
    write_evidence(file, method, essays, pairs, list(map(str, checked.failures)))


def _pairs(checked: Class, shares: _Shares) -> Pairs | None:
    """Of the works that are stored, and so could be found in each other. The one with the larger share comes first."""
    count = len(shares) * (len(shares) - 1) // 2
    if not count:
        return None
    sharing = []
    for name, of_classmates in shares.items():
        for other, share in of_classmates.items():
            other_share = shares[other].get(name, 0.0) if other in shares else None
            if other_share is not None and (share, other) > (other_share, name):
                sharing.append((-(share + other_share) / 2, name, other, share, other_share))
    sharing.sort()

    def share_at(fraction: float) -> float:
        """That of the pair so far down the ranking of all pairs."""
        place = int(fraction * count)
        return -sharing[place][0] if place < len(sharing) else 0.0

    wanted = defaultdict(list)
    for _, name, other, _, _ in sharing[:_PAIRS_WITH_EVIDENCE]:
        wanted[name].append(other)
    evidence = {
        (work.label, other): _essay(work.against(other), checked.texts.snapshots)
        for work in checked.works(spans=True, only=wanted.keys())
        for other in wanted[work.label]
    }
    ranked = [Pair((a, b), (share, other), evidence.get((a, b))) for _, a, b, share, other in sharing[:_PAIRS_LISTED]]
    return Pairs(ranked, len(sharing), count, usual=share_at(0.5), high=share_at(0.1))


def _essay(work: Work, snapshots: Snapshots) -> Essay:
    ids = {file.sources[turn.source].id for file, turns in zip(work.files, work.turns, strict=True) for turn in turns}
    texts = snapshots.attempt(reading.records, list(ids)) if ids else []
    by_id = {record.id: record.text or "" for record in texts}
    files = [_shown(work, file, turns, by_id) for file, turns in zip(work.files, work.turns, strict=True)]
    weak_count = int((~work.is_counted).sum()) if work.has_least_share else 0
    return Essay(work.label, work.words, work.share, work.is_short, list(work.credited()), weak_count, files)


def _shown(work: Work, file: File, turns: list[Turn], texts: dict[str, str]) -> Shown:
    counts = work.is_counted[file.origins]
    is_classmate = work.is_classmate[file.origins]

    def cited(place: int) -> Cited:
        source = file.sources[place]
        return Cited(source.id, bool(is_classmate[place]), source.evidence)

    is_other = counts.copy()
    is_other[[turn.source for turn in turns]] = False
    largest_first = np.argsort([-source.evidence.containment for source in file.sources], kind="stable")
    others = largest_first[is_other[largest_first]]
    listed = [*others[~is_classmate[others]][:_OTHERS_LISTED], *others[is_classmate[others]][:_CLASSMATES_LISTED]]
    has_marks = turns and not work.is_short
    return Shown(
        file.label,
        file.query.counted,
        file.matches.words(counts),
        sheet(file.query, [(cited(turn.source), turn) for turn in turns], texts) if has_marks else None,
        list(map(cited, listed)),
        len(others),
    )
