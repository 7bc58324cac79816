"""A collection's settings: their defaults, their checks, and the bands that follow from them."""

from __future__ import annotations

from typing import Any, NamedTuple, TypedDict, cast

from lshdb import limits, passwords
from lshdb.errors import UsageError
from lshdb.sketch import banding
from lshdb.sketch.banding import Banding
from lshdb.sketch.shingles import Unit
from lshdb.spelling import command, option

DEFAULT_THRESHOLD = 0.8
DEFAULT_MIN_WORDS = 8
DEFAULT_SIZES = {"word": 3, "char": 5, "byte": 8, "item": 1}


class Options(TypedDict, total=False):
    """The keyword arguments of ``create`` and ``rebuild``. None leaves a setting as it would be."""

    threshold: float | None
    unit: str | None
    shingle_size: int | None
    bands: int | None
    rows: int | None
    passages: bool | None
    min_words: int | None
    store_text: bool | None


class Settings(NamedTuple):
    """What is stored with a collection, and decides what it compares and finds."""

    threshold: float
    unit: Unit
    shingle_size: int
    bands: int
    rows: int
    min_words: int | None
    store_text: bool

    @property
    def passages(self) -> bool:
        """Whether runs of words are indexed too."""
        return self.min_words is not None

    @property
    def banding(self) -> Banding:
        """The bands and rows, whose ``probability`` is the S-curve."""
        return Banding(self.bands, self.rows)

    @property
    def holds_text(self) -> bool:
        """Whether its documents are texts, and not items or bytes."""
        return self.unit in ("word", "char")

    @property
    def kind(self) -> str:
        """What a document's content is; no rebuild changes it."""
        return "text" if self.holds_text else f"{self.unit}s"

    @property
    def bytes_per_unit(self) -> int:
        """What a character, byte or item weighs while it is sketched, against a character in a word collection."""
        return {"word": 1, "char": 4, "byte": 4, "item": 16}[self.unit]

    def shingles_like(self, other: Settings) -> bool:
        """Whether a document has the same shingle set under both."""
        return (self.unit, self.shingle_size) == (other.unit, other.shingle_size)


def resolve(options: Options, base: Settings | None = None) -> Settings:
    """Settings from options, with the rest taken from ``base`` or from the defaults."""
    given = _given(options)
    merged = (base._asdict() if base else {}) | given
    threshold = check_threshold(merged.get("threshold", DEFAULT_THRESHOLD))
    unit = merged.get("unit", "word")
    if unit not in DEFAULT_SIZES:
        raise UsageError(f'There is no unit "{unit}". Choose word, char, byte or item.')
    size = given.get("shingle_size", base.shingle_size if base and base.unit == unit else DEFAULT_SIZES[unit])
    check_count("The shingle size", size, 1, limits.SHINGLE_SIZE)
    if unit == "item" and size != 1:
        raise UsageError("Items are a ready-made set and have no shingle size. Leave it out.")
    inherited = base.banding if base and "threshold" not in given else None
    min_words = None
    if given.get("passages", merged.get("min_words") is not None):
        min_words = merged.get("min_words")
        min_words = check_count(option("min_words"), DEFAULT_MIN_WORDS if min_words is None else min_words, 2, 100)
    settings = Settings(
        threshold,
        unit,
        size,
        *_banding(given, threshold, inherited),
        min_words,
        bool(merged.get("store_text", True)),
    )
    if settings.passages and not (settings.holds_text and settings.store_text):
        raise UsageError("Passages are verified in the stored text: they need the word or char unit, with text stored.")
    return settings


def check_agreement(name: str, stored: Settings, options: Options) -> None:
    for key, value in _given(options).items():
        if getattr(stored, key) != value:
            raise UsageError(
                f'The collection "{name}" has {key.replace("_", " ")} {getattr(stored, key)}, not {value}. '
                f"Leave the option out, or change the collection with {command('rebuild')}."
            )


def check_threshold(threshold: Any) -> float:
    if isinstance(threshold, bool | str) or not 0 < threshold <= 1:
        raise UsageError(f"The threshold must be a number above 0 and at most 1, such as 0.8, not {threshold!r}.")
    return float(threshold)


def check_count(what: str, count: Any, lowest: int, highest: int = 2**62) -> int:
    if isinstance(count, bool) or not hasattr(count, "__index__") or not lowest <= count <= highest:
        span = f"from {lowest} to {highest}" if highest < 2**62 else f"of {lowest} or more"
        raise UsageError(f"{what} must be a whole number {span}, not {count!r}.")
    return int(count)


def check_name(name: Any) -> str:
    if not (isinstance(name, str) and name.strip() and name.isprintable() and len(name) <= limits.NAME_CHARACTERS):
        raise UsageError(f"A collection's name is 1 to {limits.NAME_CHARACTERS} printable characters, not {name!r}.")
    if passwords.hide(name) != name and "://" in name:
        raise UsageError(f"{name} is a database's URL, where a collection's name should be.")
    return name


def _given(options: Options) -> dict[str, Any]:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise UsageError(
            f'There is no setting "{min(unknown)}". The settings are {", ".join(Options.__annotations__)}.'
        )
    return {key: value for key, value in cast("dict[str, Any]", options).items() if value is not None}


def _banding(given: dict[str, Any], threshold: float, inherited: Banding | None) -> Banding:
    if ("bands" in given) != ("rows" in given):
        raise UsageError(f"Give {option('bands')} and {option('rows')} together, or neither to have them chosen.")
    if "bands" in given:
        own = Banding(check_count(option("bands"), given["bands"], 1), check_count(option("rows"), given["rows"], 1))
        check_count("Bands times rows", own.num_perm, 1, limits.NUM_PERM)
        return own
    chosen = inherited or banding.choose(threshold)
    if chosen is None:
        raise UsageError(
            f"Bands cannot serve a threshold of {threshold}; the lowest that works is {banding.lowest_threshold()}. "
            f"For weaker likeness use {command('search', top=10)}, {command('pairs', exact=True)} or passages."
        )
    return chosen
