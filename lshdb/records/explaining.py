"""Every step from two documents to the verdict that a collection would reach on them."""

from typing import Any

from lshdb.results import Explanation
from lshdb.settings import Settings
from lshdb.sketch.comparing import compare_sets
from lshdb.sketch.minhash import EMPTY, signatures
from lshdb.sketch.shingles import Sets
from lshdb.sketch.spelling_out import shingles_of, tokens_of


def explain_sets(settings: Settings, contents: list[Any], sets: Sets) -> Explanation:
    """For two documents, and their sets."""
    tokens = [tokens_of(content, settings.form, settings.rules) for content in contents]
    ours, theirs = (shingles_of(own, settings.form, settings.shingle_size) for own in tokens)
    banding = settings.banding
    values = signatures(sets.shingles, banding.num_perm, sets.weights)
    agrees = (values[0] == values[1]) & (values[0] != EMPTY)
    comparison = compare_sets(sets, banding.num_perm)
    return Explanation(
        comparison,
        settings.form,
        settings.shingle_size,
        tokens_a=tokens[0],
        tokens_b=tokens[1],
        shared=[shingle for shingle in ours if shingle in theirs],
        only_a=[shingle for shingle in ours if shingle not in theirs],
        only_b=[shingle for shingle in theirs if shingle not in ours],
        signature_a=values[0].tolist(),
        signature_b=values[1].tolist(),
        agrees=agrees.tolist(),
        bands=banding.bands,
        rows=banding.rows,
        colliding=agrees.reshape(banding).all(axis=1).nonzero()[0].tolist(),
        chance=banding.probability(comparison.similarity),
        threshold=settings.threshold,
    )
