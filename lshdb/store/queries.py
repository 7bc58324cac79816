"""Named statements from the .sql files beside this module."""

import re
from functools import cached_property
from pathlib import Path


class Queries:
    """``Queries("writing").lock`` is the statement under ``-- name: lock`` in sql/writing.sql."""

    def __init__(self, file: str) -> None:
        self._path = Path(__file__).with_name("sql") / f"{file}.sql"

    @cached_property
    def _statements(self) -> dict[str, str]:
        _, *parts = re.split(r"^-- name: (\w+)\n", self._path.read_text("utf-8"), flags=re.MULTILINE)
        return {name: text.strip().removesuffix(";") for name, text in zip(parts[::2], parts[1::2], strict=True)}

    def __getattr__(self, name: str) -> str:
        if name.startswith("_"):
            raise AttributeError(name)
        self.__dict__[name] = self._statements[name]
        return self._statements[name]
