"""Workbooks. A corpus must be an .xlsx, which can be read a row at a time."""

import datetime
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from itertools import islice
from typing import Any

from lshdb.errors import needing_extra
from lshdb.sources.containers import check_unpacked_size, damaged
from lshdb.sources.fields import Placed
from lshdb.sources.tables import grids
from lshdb.sources.text import Input
from lshdb.spelling import option

# A control character is stored as _x000D_, and the underscore of a text that looks like that as _x005F_. For most
# cells openpyxl has undone the second already, so any other code that is left, as in tile_x2048_y0512, is text.
_ESCAPE = re.compile("_x(00[01][0-9A-Fa-f]|005[Ff])_")


def read_xlsx(source: Input) -> Iterator[Placed]:
    """The one sheet that has the text column."""
    with needing_extra("xlsx", source.origin.name):
        import openpyxl
    with damaged(source, "an xlsx workbook"):
        check_unpacked_size(source, lambda name: "worksheets/" not in name)
        book = openpyxl.load_workbook(source.stream, read_only=True, data_only=True)
        if not book.worksheets:
            raise source.origin.error(
                None, "this workbook has no sheet that lshdb can read. If it is Strict Open XML, save it as plain xlsx"
            )
    yield from _records(source, "an xlsx workbook", {sheet.title: partial(_rows, sheet) for sheet in book.worksheets})


def read_any_workbook(source: Input) -> Iterator[Placed]:
    """Whatever a spreadsheet program saves: also .ods, .xls and Strict Open XML. A whole sheet is held in memory."""
    with needing_extra("xlsx", source.origin.name):
        from python_calamine import CalamineWorkbook
    with damaged(source, "a workbook"):
        if zipfile.is_zipfile(source.stream):
            check_unpacked_size(source, lambda _: True)
        source.stream.seek(0)
        book = CalamineWorkbook.from_filelike(source.stream)

    @cache
    def rows(title: str) -> list[list[Any]]:
        return book.get_sheet_by_name(title, load_merged_cells=False).to_python(skip_empty_area=False)

    yield from _records(source, "a workbook", {title: partial(rows, title) for title in book.sheet_names})


def _records(source: Input, kind: str, sheets: Mapping[str, Callable[[], Iterable[list[Any]]]]) -> Iterator[Placed]:
    """``sheets`` has, by title, a function that reads the sheet from its first row."""
    if source.sheet is not None and source.sheet not in sheets:
        raise source.origin.error(None, f'no sheet "{source.sheet}" (found: {", ".join(sheets)})')
    titles = list(sheets) if source.sheet is None else [source.sheet]
    with damaged(source, kind):
        heads = {title: list(islice(sheets[title](), grids.ROWS_SEARCHED)) for title in titles}
    found = {title: header for title, rows in heads.items() if (header := grids.find_header(rows, source.fields))}
    if len(found) > 1:
        raise source.origin.error(
            None, f"the sheets {', '.join(found)} all have such a table. Choose one with {option('sheet')}"
        )
    if not found and any(heads.values()):
        raise grids.no_header(source, next(filter(None, heads.values())))
    for title, header in found.items():
        with damaged(source, kind):
            yield from grids.records(source, header, islice(enumerate(sheets[title](), 1), header.row + 1, None))


def _rows(sheet: Any) -> Iterator[list[Any]]:
    sheet.reset_dimensions()  # some programs write a wrong size, which would cut rows off
    width = 0
    for row in sheet.iter_rows(values_only=True):
        width = max(width, len(row))
        yield list(map(_value, row)) + [""] * (width - len(row))


def _value(cell: Any) -> Any:
    if isinstance(cell, str):
        return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), cell)
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        return cell.date()
    return "" if cell is None else cell
