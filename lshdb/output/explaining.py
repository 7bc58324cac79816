"""The steps from two documents to a verdict, in words for a terminal."""

import textwrap
from collections.abc import Iterator

from lshdb.output.terminal import counted, harmless, similarity_text
from lshdb.results import Explanation
from lshdb.spelling import option

_TOKENS_SHOWN = 60
_SHINGLES_SHOWN = 12
_NAMES = {"char": "character", "code": "token", "weighted item": "item"}


def explanation_lines(steps: Explanation, width: int) -> Iterator[str]:
    for part in (_tokens, _shingles, _signatures, _bands, _verdict):
        for indent, text in part(steps):
            margin = " " * indent
            text = harmless(text).replace("\n", "\\n")
            yield from textwrap.wrap(
                text, width, initial_indent=margin, subsequent_indent=margin + "   ", break_on_hyphens=False
            )
        yield ""


_Lines = Iterator[tuple[int, str]]  # each with its indent


def _tokens(steps: Explanation) -> _Lines:
    name = _NAMES.get(steps.unit, steps.unit)
    yield 0, f"1. The {name}s that count."
    for side, tokens in [("A", steps.tokens_a), ("B", steps.tokens_b)]:
        yield 3, f"{side} has {len(tokens):,}: {_some(tokens, _TOKENS_SHOWN, ' ')}"


def _shingles(steps: Explanation) -> _Lines:
    name = _NAMES.get(steps.unit, steps.unit)
    what = "A shingle is one item" if name == "item" else f"A shingle is {counted(steps.shingle_size, name)} in a row"
    yield 0, f"2. {what}. Each counts once."
    for side, shingles in [("Both have", steps.shared), ("Only A has", steps.only_a), ("Only B has", steps.only_b)]:
        yield 3, f"{side} {len(shingles):,}{': ' * bool(shingles)}{_some(shingles, _SHINGLES_SHOWN, ' | ')}"
    similarity = similarity_text(steps.comparison.similarity)
    if steps.unit == "weighted item":
        yield 3, f"The similarity is the sum of each item's smaller weight, over that of its larger: {similarity}."
    else:
        either = len(steps.shared) + len(steps.only_a) + len(steps.only_b)
        yield 3, f"The similarity is the shared ones over all: {len(steps.shared):,} / {either:,} = {similarity}."


def _signatures(steps: Explanation) -> _Lines:
    length = len(steps.agrees)
    yield (
        0,
        f"3. A signature holds the least hash of the shingles, under each of {counted(length, 'hash function')}. "
        "Two signatures agree at a position with a chance that equals the similarity.",
    )
    yield (
        3,
        f"They agree at {sum(steps.agrees):,} of {length:,}, which estimates it as {steps.comparison.estimate:.4f}.",
    )
    for side, signature in [("A", steps.signature_a), ("B", steps.signature_b)]:
        yield 3, f"{side} begins: {' '.join(map(str, signature[:5]))}"


def _bands(steps: Explanation) -> _Lines:
    yield (
        0,
        f"4. The signature is cut into {counted(steps.bands, 'band')} of {counted(steps.rows, 'row')}. "
        "A band collides if all its rows agree (=).",
    )
    marks = "".join("=" if agrees else "." for agrees in steps.agrees)
    yield 3, " ".join(f"[{marks[start : start + steps.rows]}]" for start in range(0, len(marks), steps.rows))
    numbers = ", ".join(str(band + 1) for band in steps.colliding)
    yield 3, f"{len(steps.colliding):,} of {steps.bands:,} collide{': number ' * bool(numbers)}{numbers}."
    formula = f"1 - (1 - {similarity_text(steps.comparison.similarity)}^{steps.rows})^{steps.bands}"
    yield 3, f"At this similarity, the chance that any does is {formula} = {steps.chance:.2%}."


def _verdict(steps: Explanation) -> _Lines:
    similarity = similarity_text(steps.comparison.similarity)
    if steps.obstacle:
        yield 0, f"5. They do not match, because {steps.obstacle}."
    elif steps.is_match:
        yield 0, f"5. They match: a band collides, and {similarity} reaches the threshold of {steps.threshold}."
    elif steps.comparison.similarity >= steps.threshold:
        yield 0, f"5. {similarity} reaches the threshold of {steps.threshold}, but no band collides."
        yield 3, f"So the bands miss this pair. {option('exact', True)} finds it, and more bands would probably too."
    else:
        yield 0, f"5. They do not match: {similarity} is below the threshold of {steps.threshold}."
        if max(steps.comparison.containment_a, steps.comparison.containment_b) >= steps.threshold:
            yield 3, f"One lies mostly inside the other. A search with {option('measure', 'containment')} finds that."


def _some(texts: list[str], most: int, between: str) -> str:
    return between.join(texts[:most]) + (f" … and {len(texts) - most:,} more" if len(texts) > most else "")
