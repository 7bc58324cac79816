"""About how much work a file is to read and sketch, by its size and kind. It decides only how work is shared out."""

from lshdb.formats import split_extension
from lshdb.sketch.shingles import Unit
from lshdb.sources.folders.listing import File

WORK_OF_A_SMALL_TASK = 2 << 20  # Sending a task and its result costs a few percent of this.
_WORK_OF_OPENING = 8 << 10
_WORK_OF_A_BYTE = {"word": 1, "item": 2, "weighted item": 2, "char": 4, "byte": 4, "code": 32}
# How many bytes of text a stored byte is worth, where that is not one.
_WHEN_COMPRESSED = 3
_BY_KIND = {"parquet": 3, "xlsx": 8, "pdf": 8, "docx": 3, "odt": 3, "pptx": 3, "html": 2}


def work_of(file: File, kind: str, unit: Unit) -> int:
    """In bytes of plain text that is compared by its words."""
    factor = _BY_KIND.get(kind, _WHEN_COMPRESSED if split_extension(file.path)[1] else 1)
    return _WORK_OF_OPENING + work_of_text((file.size or 0) * factor, unit)


def work_of_text(size: int, unit: Unit) -> int:
    return size * _WORK_OF_A_BYTE[unit]
