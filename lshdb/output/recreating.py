"""Spells a collection's settings as the ``lshdb create`` command that would give them."""

import shlex

from lshdb.settings import Settings, resolve

_FLAGS = ("weighted", "containment", "names")
_SINGLE = ("shingle_size", "language", "word_rules")
_REPEATED = ("ignore", "scope", "role")


def is_default(settings: Settings) -> bool:
    return settings == resolve({})


def create_command(name: str, settings: Settings) -> str:
    """It leaves out whatever is the default. A template's text is too long to give, so a file stands for it."""
    default = resolve({})
    usual = resolve({"unit": settings.unit, "threshold": settings.threshold})
    options = [(key, getattr(settings, key)) for key in ("threshold", "unit") if _differs(key, settings, default)]
    options += [(key, getattr(settings, key)) for key in _SINGLE if _differs(key, settings, usual)]
    options += [(key, value) for key in _REPEATED for value in getattr(settings, key)]
    options += [("template", f"TEMPLATE{number + 1}") for number in range(len(settings.template))]
    if settings.banding != usual.banding:
        options += [("bands", settings.bands), ("rows", settings.rows)]

    words = [f"--{key}" for key in _FLAGS if getattr(settings, key)]
    if settings.passages:
        words.append("--passages")
        options.append(("min_words", settings.min_words))
    words += [f"--{key.replace('_', '-')}={value}" for key, value in options]
    arguments = [*words, "--", name] if name.startswith("-") else [name, *words]
    return shlex.join(["lshdb", "create", *arguments])


def _differs(key: str, settings: Settings, other: Settings) -> bool:
    return bool(getattr(settings, key) != getattr(other, key))
