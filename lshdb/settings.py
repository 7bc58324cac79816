"""A collection's settings: their defaults, their checks, and the bands that follow from them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypedDict, cast

from lshdb import limits, passwords
from lshdb.errors import UsageError
from lshdb.sketch import banding
from lshdb.sketch.arrays.ragged import Array, Ragged
from lshdb.sketch.banding import Banding
from lshdb.sketch.shingles import Sets, Unit, shingle, shingle_one, tokens_of
from lshdb.sketch.text.code import Code, language_named
from lshdb.sketch.text.rules import IGNORABLE, LATEST, Rules, compose, compose_for_code
from lshdb.sketch.text.templates import CODE_TOKENS_IN_A_RUN, WORDS_IN_A_RUN, runs_of_templates
from lshdb.spelling import command, option

DEFAULT_THRESHOLD = 0.8
DEFAULT_MIN_WORDS = 8
DEFAULT_SIZES = {"word": 3, "char": 5, "byte": 8, "item": 1, "code": 5}
DEFAULT_MIN_CODE_TOKENS = 20
# Chat data sets spell the same three roles in several ways.
ROLE_SYNONYMS = {"developer": "system", "human": "user", "prompter": "user"}
ROLE_SYNONYMS |= dict.fromkeys(["ai", "bot", "chatbot", "gpt", "model"], "assistant")
_TEXT_UNITS = ("word", "char", "code")
# The settings that only some units have a use for, with those units.
_UNITS_OF = {
    "ignore": ("word", "char"),
    "template": _TEXT_UNITS,
    "language": ("code",),
    "names": ("code",),
    "role": _TEXT_UNITS,
}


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
    ignore: str | Iterable[str] | None
    template: Any
    language: str | None
    word_rules: int | None
    scope: str | Iterable[str] | None
    weighted: bool | None
    containment: bool | None
    names: bool | None
    role: str | Iterable[str] | None


class Settings(NamedTuple):
    """What is stored with a collection, and decides what it compares and finds."""

    threshold: float
    unit: Unit
    shingle_size: int
    bands: int
    rows: int
    min_words: int | None
    store_text: bool
    ignore: tuple[str, ...] = ()
    template: tuple[str, ...] = ()  # the texts
    language: str | None = None  # of source code; None goes by each file's extension
    word_rules: int = LATEST  # their version
    scope: tuple[str, ...] = ()  # the keys of the metadata on which two documents must agree
    weighted: bool = False
    containment: bool = False  # whether every shingle is indexed
    names: bool = False  # whether the choice of names counts, in source code
    role: tuple[str, ...] = ()  # the turns of a chat that count; with none, all but the system's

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
        return self.unit in _TEXT_UNITS

    @property
    def kind(self) -> str:
        """What a document's content is; no rebuild changes it."""
        return "text" if self.holds_text else f"{self.form}s"

    @property
    def form(self) -> Unit:
        """The unit as readers and the sketch know it, for whom weighted items are one of their own."""
        return "weighted item" if self.weighted else self.unit

    @property
    def bytes_per_unit(self) -> int:
        """What a character, byte or item weighs while it is sketched, against a character in a word collection."""
        return {"word": 1, "char": 4, "byte": 4, "item": 16, "code": 16}[self.unit]

    @property
    def rules(self) -> Rules:
        """The word rules that the version, ``ignore``, ``template`` and ``names`` come to."""
        return _rules(self.word_rules, self.unit, self.ignore, self.template, self.language, self.names)

    @property
    def shingling(self) -> tuple[Any, ...]:
        """All that decides a document's shingle set."""
        version = self.word_rules if self.holds_text else None
        return self.form, self.shingle_size, self.ignore, self.template, self.language, version, self.names

    def shingle(self, contents: Sequence[Any]) -> Sets:
        """The shingle set of each."""
        return shingle(contents, self.form, self.shingle_size, self.rules)

    def shingle_one(self, content: Any) -> tuple[Array, Array, Array | None]:
        """The shingles, second hashes and weights of one."""
        if self.weighted:
            sets = self.shingle([content])
            return sets.shingles.values, sets.confirm.values, sets.weights
        return *shingle_one(content, self.unit, self.shingle_size, self.rules), None

    def fingerprints(self, contents: Sequence[Any]) -> Ragged | None:
        """Those of each, if passages are indexed."""
        if self.min_words is None:
            return None
        from lshdb.sketch.passages.winnowing import fingerprints

        return fingerprints(contents, self.min_words, self.rules)


@lru_cache(64)
def _rules(
    version: int, unit: Unit, ignore: tuple[str, ...], template: tuple[str, ...], language: str | None, names: bool
) -> Rules:
    data = compose_for_code(version, names) if unit == "code" else compose(version, unit == "char", ignore)
    if not template:
        return Rules(data)
    if unit == "code":
        programs = [Code.from_labelled(text, language) for text in template]
        tokens, size = tokens_of(programs, "code", Rules(data)), CODE_TOKENS_IN_A_RUN
    else:
        tokens, size = tokens_of(template, "word", Rules(data)), WORDS_IN_A_RUN
    return Rules(data | {"template": runs_of_templates(tokens, size)})


def resolve(options: Options, base: Settings | None = None) -> Settings:
    """Settings from options, with the rest taken from ``base`` or from the defaults."""
    given = _given(options)
    merged = (base._asdict() if base else {}) | given
    threshold = check_threshold(merged.get("threshold", DEFAULT_THRESHOLD))
    unit = merged.get("unit", "item" if merged.get("weighted") else "word")
    if unit not in DEFAULT_SIZES:
        raise UsageError(f'There is no unit "{unit}". Choose word, char, code, byte or item.')
    size = given.get("shingle_size", base.shingle_size if base and base.unit == unit else DEFAULT_SIZES[unit])
    check_count("The shingle size", size, 1, limits.SHINGLE_SIZE)
    if unit == "item" and size != 1:
        raise UsageError("Items are a ready-made set and have no shingle size. Leave it out.")
    inherited = base.banding if base and "threshold" not in given else None
    min_words = None
    if given.get("passages", merged.get("min_words") is not None):
        min_words = merged.get("min_words")
        min_words = check_count(option("min_words"), usual_min_words(unit) if min_words is None else min_words, 2, 100)
    bands, rows = _banding(given, threshold, inherited)
    store_text = bool(merged.get("store_text", True))
    settings = Settings(threshold, unit, size, bands, rows, min_words, store_text)._replace(
        **_comparing(unit, given, base),
        scope=merged.get("scope", ()),
        weighted=bool(merged.get("weighted")),
        containment=bool(merged.get("containment") or min_words is not None),
    )
    if settings.weighted and unit != "item":
        raise UsageError(f"{option('weighted')} goes with the unit item, not {unit}.")
    if settings.passages and given.get("containment") is False:
        raise UsageError(f"{option('passages')} implies {option('containment')}. Do without both, or with both.")
    if settings.passages and not (settings.holds_text and settings.store_text):
        raise UsageError("Passages are verified in the stored text: they need a unit of text, with the text stored.")
    return settings


def usual_min_words(unit: str) -> int:
    return DEFAULT_MIN_CODE_TOKENS if unit == "code" else DEFAULT_MIN_WORDS


def _comparing(unit: str, given: dict[str, Any], base: Settings | None) -> dict[str, Any]:
    """What is compared. A setting that the unit has no use for is an error if given, and is not inherited."""
    chosen = {}
    for name, units in _UNITS_OF.items():
        if unit in units:
            chosen[name] = given.get(name, getattr(base, name) if base else Settings._field_defaults[name])
        elif given.get(name):
            raise UsageError(f"{option(name)} goes with the unit {' or '.join(units)}, not {unit}.")
    # Stored text is sketched afresh under the latest rules. Without it, a collection keeps its own.
    version = given.get("word_rules", base.word_rules if base and not base.store_text else LATEST)
    version = check_count(option("word_rules"), version, 1, LATEST)
    # Version 1 had rules for words alone.
    chosen["word_rules"] = version if unit in ("word", "char") else max(version, 2)
    if chosen.get("ignore") and version == 1:
        raise UsageError(f"Version 1 of the word rules ignores every symbol, and takes no {option('ignore')}.")
    if unit == "code" and any(Code.from_labelled(text, chosen["language"]) is None for text in chosen["template"]):
        raise UsageError(f"A template of source code needs a known extension, or {option('language')}.")
    return chosen


def check_agreement(name: str, stored: Settings, options: Options) -> None:
    for key, value in _given(options).items():
        if getattr(stored, key) != value:
            difference = f"{key.replace('_', ' ')} {getattr(stored, key)}, not {value}"
            raise UsageError(
                f'The collection "{name}" has {"another template" if key == "template" else difference}. '
                f"Leave the option out, or change the collection with {command('rebuild')}."
            )


def check_threshold(threshold: Any) -> float:
    if isinstance(threshold, bool | str) or not 0 < threshold <= 1:
        raise UsageError(f"The threshold must be a number above 0 and at most 1, such as 0.8, not {threshold!r}.")
    return float(threshold)


def check_count(what: str, count: Any, lowest: int, highest: int = 2**62) -> int:
    if isinstance(count, bool) or not hasattr(count, "__index__") or not lowest <= count <= highest:
        span = (
            f"from {lowest} to {highest}"
            if highest < 2**62 or (isinstance(count, int) and count > highest)
            else f"of {lowest} or more"
        )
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
    given = {key: value for key, value in cast("dict[str, Any]", options).items() if value is not None}
    if "ignore" in given:
        given["ignore"] = tuple(sorted({given["ignore"]} if isinstance(given["ignore"], str) else {*given["ignore"]}))
        if unknown := set(given["ignore"]) - set(IGNORABLE):
            raise UsageError(f'"{min(unknown)}" cannot be ignored. Choose from {", ".join(IGNORABLE)}.')
    if "names" in given:
        given["names"] = bool(given["names"])
    if "role" in given:
        roles = [given["role"]] if isinstance(given["role"], str) else list(given["role"])
        if not all(isinstance(role, str) and role.strip() and role.isprintable() for role in roles):
            raise UsageError(f'{option("role")} takes the roles of a chat, such as "user", not {given["role"]!r}.')
        roles = [role.strip().lower() for role in roles]
        given["role"] = tuple(sorted({ROLE_SYNONYMS.get(role, role) for role in roles}))
    if "scope" in given:
        keys = [given["scope"]] if isinstance(given["scope"], str) else list(given["scope"])
        if not all(
            isinstance(key, str) and key.isprintable() and re.fullmatch(r"[^@=<>\s]([^=<>]*[^!=<>\s])?", key)
            for key in keys
        ):
            raise UsageError(f'{option("scope")} takes keys of the metadata, such as "tenant", not {given["scope"]!r}.')
        given["scope"] = tuple(sorted(set(keys)))
    if "template" in given:
        given["template"] = tuple(sorted({str(text) for text in given["template"] if text.strip()}))
        if sum(map(len, given["template"])) > limits.TEMPLATE_CHARACTERS:
            raise UsageError(f"The templates are over the limit of {limits.TEMPLATE_CHARACTERS:,} characters.")
    if (language := given.get("language")) is not None:
        given["language"] = language_named(language)
        if not given["language"]:
            raise UsageError(f'There is no language "{language}". Give one of Pygments\'s names, such as java or c++.')
    return given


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
