"""Templates as a caller names them."""

import logging
import os
from typing import Any

from lshdb.errors import BadRecordError, UsageError
from lshdb.sketch.text.code import Code


def read_templates(template: Any, unit: Any) -> list[str] | None:
    """The texts of a file, a folder, a zip or a text, or of several. A string is a path if something is there."""
    if template is None:
        return None
    texts: list[Any] = []
    for one in [template] if isinstance(template, str | os.PathLike) else template:
        is_path = isinstance(one, os.PathLike) or (os.path.exists(one) and any(map(str.isalnum, one)))
        texts += _read(os.fspath(one), "code" if unit == "code" else "word") if is_path else [one]
    return [text.labelled() if isinstance(text, Code) else text for text in texts]


def _read(path: str, unit: Any) -> list[Any]:
    """Starter code comes with notes and pictures. A folder's files that are no text, or no program, are passed over."""
    from lshdb.sources.files import read_document
    from lshdb.sources.folders.listing import expand, is_folder

    if not is_folder(path, enters_zips=True):
        return [read_document(path, unit=unit)]
    texts = []
    for file in expand(path, glob=()):
        try:
            texts.append(read_document(file.location, unit=unit))
        except BadRecordError as error:
            logging.getLogger("lshdb").warning("Not used as a template: %s", error)
    if not texts:
        raise UsageError(f"{path} has no file that can serve as a template.")
    return [text for text in texts if isinstance(text, Code)] or texts
