"""Named SQL statements, kept in a .sql file beside the module that runs them."""

import re
from functools import cached_property
from pathlib import Path


class Statements:
    """In ``writing.py``, ``Statements(__file__).lock`` is the text under ``-- name: lock`` in ``writing.sql``."""

    def __init__(self, module_file: str) -> None:
        self._path = Path(module_file).with_suffix(".sql")

    @cached_property
    def _texts(self) -> dict[str, str]:
        _, *parts = re.split(r"^-- name: (\w+)\n", self._path.read_text("utf-8"), flags=re.MULTILINE)
        return {name: text.strip().removesuffix(";") for name, text in zip(parts[::2], parts[1::2], strict=True)}

    def __getattr__(self, name: str) -> str:
        if name.startswith("_"):
            raise AttributeError(name)
        self.__dict__[name] = self._texts[name]
        return self._texts[name]
