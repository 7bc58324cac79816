"""A set of items, plain or weighted, from the forms in which people give one."""

import json
import math
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from itertools import groupby
from typing import Any

from lshdb import limits
from lshdb.errors import BadRecordError
from lshdb.records.values import UNSTORABLE, as_text, is_missing, storable
from lshdb.spelling import option

_PIECES = re.compile(r".{1,100000}[^\s,]*", re.DOTALL)


def split_items(text: str, weighted: bool = False) -> Any:
    """The items of a typed argument, a line or a text file: JSON, or what commas and spaces separate."""
    if weighted and text.lstrip().startswith("{"):
        return text
    if text.lstrip().startswith("["):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    # A long text is split in pieces, so that its repeated items are not all held at once.
    counts = Counter(item for piece in _PIECES.finditer(text) for item in piece[0].replace(",", " ").split())
    return counts if weighted else list(counts)


def plain_items(value: Any) -> list[str]:
    """Distinct and sorted."""
    value = _decoded(value, '["milk", "tea"]')
    if isinstance(value, Mapping):
        raise BadRecordError(
            f"the items have weights. Give a list, or use a collection with {option('weighted', True)}"
        )
    items = [text for item in value if (text := item if type(item) is str else _item(item)) is not None]
    if UNSTORABLE.search("".join(items)):
        items = list(map(storable, items))
    items.sort()
    return [item for item, _ in groupby(items)]  # a set of millions would take as much memory again


def weighted_items(value: Any) -> dict[str, float]:
    """From a mapping, or a list of items and of (item, weight). Repeats add up, and a weight of 0 is no item."""
    value = _decoded(value, '{"milk": 2, "tea": 0.5}')
    if type(value) is dict and (weights := _if_clean(value)):
        return weights
    if hasattr(value, "items"):  # also a pandas series. A column of structs has None for the items that a row lacks.
        pairs = [pair for pair in value.items() if pair[1] is not None]
    else:
        pairs = [pair if isinstance(pair, list | tuple) and len(pair) == 2 else (pair, 1) for pair in value]
    weights, repeats = {}, dict[str, list[float]]()
    for item, given in pairs:
        name = item if type(item) is str and item.isprintable() else _name(item)
        weight = float(given) if type(given) in (float, int) and 0 < given <= limits.WEIGHT else _weight(item, given)
        if name in weights:
            repeats.setdefault(name, [weights[name]]).append(weight)
        elif weight and name is not None:
            weights[name] = weight
    if sum(weights.values()) + sum(sum(parts[1:]) for parts in repeats.values()) > limits.WEIGHT:
        raise BadRecordError(f"the weights add up to more than {limits.WEIGHT:g}. Scale them down")
    # Added exactly, so that the order of the rows does not matter.
    return weights | {name: math.fsum(parts) for name, parts in repeats.items()} if repeats else weights


def _if_clean(given: dict[Any, Any]) -> dict[str, float] | None:
    """What nearly every set is, checked without a step in Python for each item."""
    with suppress(TypeError, ValueError, OverflowError):
        kinds, weights = set(map(type, given)), list(map(float, given.values()))
        names = given if kinds == {str} else list(map(str, given)) if kinds == {int} else []
        if min(weights) > 0 and sum(weights) <= limits.WEIGHT and not UNSTORABLE.search("".join(names)):
            return dict(zip(names, weights, strict=True))
    return None


def _decoded(value: Any, example: str) -> Any:
    if is_missing(value) or (isinstance(value, str) and not value.strip()):
        return []
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            raise BadRecordError(f"the items are not JSON such as {example}") from None
    if isinstance(value, str | bytes) or not hasattr(value, "__iter__"):
        raise BadRecordError(
            f"an item collection needs a set such as {example}, or one item a row with {option('item_field')}"
        )
    return value


def _item(item: Any) -> str | None:
    if type(item) is int:
        return str(item)
    return None if is_missing(item) else as_text(item, "an item")


def _name(item: Any) -> str | None:
    return None if (name := _item(item)) is None else storable(name)


def _weight(item: Any, given: Any) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if 0 <= (weight := float(given)) < math.inf:
            return weight
    shown = "empty" if given is None or given == "" else repr(given)[:40]
    raise BadRecordError(f'the weight of "{str(item)[:80]}" is {shown}. Give a finite number of 0 or more, such as 2.5')
