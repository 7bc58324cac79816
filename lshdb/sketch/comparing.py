"""The figures that compare two sets."""

import numpy as np

from lshdb.results import Comparison
from lshdb.sketch.joins.jaccard import jaccard, scores
from lshdb.sketch.minhash import estimate, signatures
from lshdb.sketch.shingles import Sets


def compare_sets(sets: Sets, num_perm: int) -> Comparison:
    """Whatever their scopes."""
    sets = sets.within(None)
    both = np.arange(2)
    similarity = float(jaccard(sets, both[:1], both[1:])[0])
    estimated = float(estimate(*signatures(sets.shingles, num_perm, sets.weights)))
    return Comparison(similarity, estimated, *scores(sets, both, both[::-1], by_containment=True).tolist())
