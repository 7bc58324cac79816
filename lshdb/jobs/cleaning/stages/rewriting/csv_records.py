"""CSV and TSV. A row is edited as the text that it is, so the cells that do not change keep their quoting."""

import re
from collections.abc import Sequence

from lshdb.formats import needs_guard, unguarded
from lshdb.jobs.cleaning import paragraphs
from lshdb.jobs.cleaning.stages.rewriting.edits import Edit
from lshdb.results import Annotation
from lshdb.sources.fields import Fields
from lshdb.sources.tables import grids
from lshdb.sources.tables.delimited import Dialect


class RowEditor:
    def __init__(self, dialect: Dialect, fields: Fields, codec: str) -> None:
        self._dialect = dialect
        self._codec = codec
        self._mark = mark = dialect.mark
        self._width = len(dialect.header.cells)
        self._padding = " " if dialect.is_spaced else ""  # what may stand between a separator and a cell
        names = grids.column_names(dialect.header)
        self._text_columns = [names.index(name) for name in fields.text_names(tuple(names)) if name in names]
        padding = " *+" if dialect.is_spaced else ""
        self._cell = re.compile(rf'{padding}(?:"(?:[^"]++|"")*+"|(?!")[^{re.escape(mark)}]*)(?={re.escape(mark)}|\Z)')
        self._needs_quotes = re.compile(rf'[{re.escape(mark)}"\r\n]|^ ')

    @property
    def header_edit(self) -> Edit:
        """It adds the names of the annotation's columns."""
        return Edit(-1, self._dialect.header.row + 1, self._dialect.header_lines, False, Annotation._fields, ())  # type: ignore[arg-type]

    def edited(self, written: str, edit: Edit) -> str:
        row = written.rstrip("\r\n")
        cells, has_quoting = self._cells(row)
        if edit.cuts:
            self._cut(cells, has_quoting, edit.cuts)
        if edit.note:
            # A row may end early, or have empty cells beyond the header's.
            cells = [*cells, *[""] * (self._width - len(cells))][: self._width]
            cells += [self._padding + self._written(_guarded(self._encodable(value))) for value in edit.note]
        return self._mark.join(cells) + written[len(row) :]

    def _cells(self, row: str) -> tuple[list[str], bool]:
        """Each as it is written; and whether quotes have their meaning. In a tab-separated row they may be stray."""
        if '"' not in row:
            return row.split(self._mark), True
        cells = []
        position = 0
        while position <= len(row):
            cell = self._cell.match(row, position)
            if not cell:
                return row.split(self._mark), False
            cells.append(cell[0])
            position = cell.end() + 1
        return cells, True

    def _cut(self, cells: list[str], has_quoting: bool, cuts: Sequence[paragraphs.Cut]) -> None:
        """A cell that was guarded against being run as a formula stays so. No other gains a character."""
        columns = [column for column in self._text_columns if column < len(cells)]
        stored = [self._unquoted(cells[column]) if has_quoting else cells[column] for column in columns]
        values = list(map(unguarded, stored))
        for column, before, value, text in zip(
            columns, stored, values, paragraphs.cut_fields(values, cuts), strict=True
        ):
            if text is not value:
                cell = cells[column].lstrip(self._padding)
                padding = cells[column].removesuffix(cell)
                after = text if before == value else _guarded(text)
                cells[column] = padding + self._written(after, is_quoted=has_quoting and cell.startswith('"'))

    def _unquoted(self, cell: str) -> str:
        cell = cell.lstrip(self._padding)
        return cell[1:-1].replace('""', '"') if cell.startswith('"') else cell

    def _encodable(self, value: object) -> str:
        """A cluster is named after a file, whose name may have letters that this encoding lacks."""
        return "" if value is None else str(value).encode(self._codec, "backslashreplace").decode(self._codec)

    def _written(self, text: str, is_quoted: bool = False) -> str:
        return '"' + text.replace('"', '""') + '"' if is_quoted or self._needs_quotes.search(text) else text


def _guarded(text: str) -> str:
    return f"'{text}" if needs_guard(text) else text
