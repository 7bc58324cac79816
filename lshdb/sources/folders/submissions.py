"""A class as it is handed in: each entry at the top of a folder or a zip is one *submission*.

An entry may be a single file, a folder or another zip. A submission is known by its real path, with which the ids of
all its files begin.
"""

import logging
import os

from lshdb import storage
from lshdb.sources.folders.listing import File, is_folder, is_hidden

KEY = "submission"  # in the metadata of a stored file


def among(path: str, files: list[File]) -> tuple[list[str], list[File]]:
    """The submissions of a named path, empty ones included; and its listed files, each with the one that it is in."""
    # A zip that cannot be read is listed itself, and not the files in it.
    is_listed_itself = any(file.location == storage.absolute(path) for file in files)
    if is_listed_itself or not is_folder(path, enters_zips=True):
        return [storage.real(path)], [file._replace(submission=storage.real(path)) for file in files]
    top = _top_of(path)
    prefix = storage.absolute(top)
    names = [file.location.removeprefix(prefix).partition("/")[0] for file in files]
    real = {name: storage.real(top + name) for name in sorted({*names, *_entries(top)})}
    if len(real) == 1 and len(files) > 1:
        logging.getLogger("lshdb").warning(
            "%s is the only submission, so its %s files are not compared with each other. If it is the class, name it.",
            storage.shown(top + min(real)),
            len(files),
        )
    placed = [file._replace(submission=real[name]) for file, name in zip(files, names, strict=True)]
    return list(real.values()), placed


def _top_of(path: str) -> str:
    """It ends in a slash. Zipping a class's folder puts that folder at the top, and the submissions one level down."""
    top = os.path.join(path, "")
    entries = _entries(top)
    if storage.is_folder(path) or len(entries) != 1 or not storage.is_folder(top + entries[0]):
        return top
    inner = f"{top}{entries[0]}/"
    logging.getLogger("lshdb").info("Each entry of %s is taken for one submission.", storage.shown(inner))
    return inner


def _entries(folder: str) -> list[str]:
    return [name for name in storage.names_in(folder) if not is_hidden(name)]
