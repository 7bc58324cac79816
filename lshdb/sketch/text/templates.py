"""A template is text that counts for nothing wherever it occurs: a prompt, a form, a footer.

Every run of a few words that it has is left out of every document, so it is also found with its gaps filled in, or
in part. A template that is shorter than such a run is left out only whole.
"""

from collections.abc import Mapping

import numpy as np

from lshdb.sketch.arrays.hashing import hash_windows
from lshdb.sketch.arrays.ragged import Array, Ragged, among, ranges

WORDS_IN_A_RUN = 5
CODE_TOKENS_IN_A_RUN = 16  # with names gone, shorter runs are in every program


def runs_of_templates(templates: Ragged, size: int) -> dict[str, list[int]]:
    """From a row of tokens for each template: by number of tokens, the sorted hashes of the runs."""
    found: dict[str, set[int]] = {}
    for row in templates.sizes.nonzero()[0].tolist():
        tokens = templates[row]
        run = min(size, len(tokens))
        hashes = hash_windows(tokens, run)[: len(tokens) - run + 1]
        found.setdefault(str(run), set()).update(hashes.view(np.int64).tolist())
    return {run: sorted(hashes) for run, hashes in found.items()}


def covered(tokens: Ragged, runs: Mapping[int, Array]) -> Array:
    """True for each token that lies in one of the runs."""
    inside = np.zeros(len(tokens.values), bool)
    for size, hashes in runs.items():
        starts = among(hash_windows(tokens.values, size).view(np.int64), hashes).nonzero()[0]
        starts = starts[starts + size <= tokens.offsets[tokens.offsets.searchsorted(starts, "right")]]
        inside[ranges(starts, np.full(len(starts), size))] = True
    return inside
