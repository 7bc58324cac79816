"""Pairs as an Excel workbook, laid out for a person who gives each a verdict."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

from rich.cells import cell_len

from lshdb.errors import LshdbError, needing_extra
from lshdb.output.cells import to_text

# These two are Excel's limits. It counts a cell's characters in UTF-16.
MOST_ROWS = 1_048_576
_MOST_IN_A_CELL = 32_767
_CUT_OFF = " […]"
_WIDTHS = {"similarity": 11, "verdict": 12, "text_a": 58, "text_b": 58}  # in characters
_USUAL_WIDTH = 18
_LINE_HEIGHT = 15  # in points
_MOST_LINES = 27  # Excel allows a row 409 points.
# XML cannot hold these characters, so a workbook writes them as _x0001_. A text that looks like such an
# escape has its underscore escaped.
_NEEDS_AN_ESCAPE = re.compile("[\0-\b\v-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def write_xlsx(stream: BinaryIO, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with needing_extra("xlsx"):
        from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Alignment, Font, NamedStyle, PatternFill
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    book = Workbook(write_only=True)
    wrapped = Alignment(wrap_text=True, vertical="top")
    plain = Font(name="Calibri", size=11)
    bold = Font(name="Calibri", size=11, bold=True)
    # The format "@" keeps a cell text even after someone has edited it.
    book.add_named_style(NamedStyle("words", plain, alignment=wrapped, number_format="@"))
    book.add_named_style(NamedStyle("number", plain, alignment=Alignment("center", "top"), number_format="0.000"))
    book.add_named_style(NamedStyle("header", bold, PatternFill("solid", fgColor="DDE5EE")))

    sheet = book.create_sheet("pairs")
    sheet.freeze_panes = "A2"
    letters = {name: get_column_letter(place) for place, name in enumerate(columns, 1)}
    for name, letter in letters.items():
        sheet.column_dimensions[letter].width = _WIDTHS.get(name, _USUAL_WIDTH)

    def cell(value: Any, style: str) -> Any:
        made = WriteOnlyCell(sheet, value if value is None or isinstance(value, float) else _fitted(to_text(value)))
        if isinstance(made.value, str):
            made.data_type = "s"  # openpyxl would take "=1+1" for a formula, and "#N/A" for an error.
        made.style = style
        return made

    sheet.append([cell(name, "header") for name in columns])
    last_row = 1
    try:
        for last_row, row in enumerate(rows, 2):
            if last_row > MOST_ROWS:
                raise LshdbError(
                    f"A workbook holds {MOST_ROWS:,} rows, and there are more. Write .csv, or choose fewer."
                )
            cells = [cell(value, "number" if isinstance(value, float) else "words") for value in row]
            # LibreOffice does not fit a row to its wrapped text when it opens the file.
            sheet.row_dimensions[last_row].height = _LINE_HEIGHT * max(map(_lines_needed, columns, cells))
            sheet.append(cells)
            del sheet.row_dimensions[last_row]
    except BaseException:
        sheet.close()
        raise

    sheet.auto_filter.ref = f"A1:{letters[columns[-1]]}{last_row}"
    if "verdict" in letters:
        choice = DataValidation(type="list", formula1='"same,different"', allow_blank=True, showErrorMessage=True)
        choice.error = "Choose same or different, or leave it empty."
        choice.add(f"{letters['verdict']}2:{letters['verdict']}{max(last_row, 2)}")
        sheet.data_validations.append(choice)
    book.save(stream)


def _fitted(text: str) -> str:
    escaped = _NEEDS_AN_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", text[: _MOST_IN_A_CELL + 1])
    units = escaped.encode("utf-16-le")
    if len(units) <= 2 * _MOST_IN_A_CELL:
        return escaped
    return units[: 2 * (_MOST_IN_A_CELL - len(_CUT_OFF))].decode("utf-16-le", "ignore") + _CUT_OFF


def _lines_needed(column: str, cell: Any) -> int:
    width = _WIDTHS.get(column, _USUAL_WIDTH)
    lines = str(cell.value)[: width * _MOST_LINES].splitlines() if cell.data_type == "s" else []
    return min(max(sum(1 + cell_len(line) // width for line in lines), 1), _MOST_LINES)
