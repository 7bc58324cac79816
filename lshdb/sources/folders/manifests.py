"""Folders that say for themselves which of their files hold the data.

Hugging Face's ``save_to_disk`` lists its shards in a manifest, beside which it later leaves cache files of the same
format. lshdb reads such a folder by its manifest. The table formats of data lakes keep deleted and replaced rows in
their folders, and only a log tells which files are live. lshdb refuses those.
"""

import json
import os
import re
from contextlib import suppress
from typing import Any

from lshdb import storage
from lshdb.errors import UsageError

STATE = "state.json"
SPLITS = "dataset_dict.json"
_INFO = "dataset_info.json"
_CACHE = re.compile(r"cache-[0-9a-f]{16}.*\.arrow")
_LONGEST_STATE = 1 << 24  # bytes
# For each table format: the folder that it keeps beside its data, and the name of a file in that folder.
_LOGS = {
    "a Delta Lake table": ("_delta_log", r".+"),
    "an Iceberg table": ("metadata", r"(v\d+|\d+-[-0-9a-f]{36})(\.gz)?\.metadata\.json(\.gz)?"),
    "a Hudi table": (".hoodie", r"hoodie\.properties"),
    "a Paimon table": ("snapshot", r"snapshot-\d+"),
    "a Lance data set": ("_versions", r"\d+\.manifest"),
    "the output of a Spark stream": ("_spark_metadata", r".+"),
}


def data_files(folder: str, names: list[str]) -> list[str] | None:
    """The names of the folder's files that hold data, in order. None if the folder does not say."""
    if STATE in names and (state := read_state(folder)):
        if state.get("_indices_data_files"):
            raise UsageError(f"{folder} selects its rows through an index file. Load it, and call save_to_disk again.")
        return [os.path.basename(file["filename"]) for file in state["_data_files"]]
    if _INFO in names and any(map(_CACHE.fullmatch, names)):  # a data set in Hugging Face's own cache
        return [name for name in names if name.endswith(".arrow") and not _CACHE.fullmatch(name)]
    return None


def data_folders(folder: str, names: list[str]) -> list[str] | None:
    """The subfolders that are the splits of a ``DatasetDict``. None for any other folder."""
    if SPLITS in names:
        with suppress(LookupError, TypeError):
            return sorted(map(os.path.basename, _read_json(folder, SPLITS)["splits"]))
    return None


def read_state(folder: str) -> dict[str, Any] | None:
    """None if the folder has no such manifest, or another program's file of that name."""
    with suppress(LookupError, TypeError):
        state: dict[str, Any] = _read_json(folder, STATE)
        if all(isinstance(listed["filename"], str) for listed in state["_data_files"]):
            return state
    return None


def _read_json(folder: str, name: str) -> Any:
    """None if the file is missing, or is not JSON."""
    path = os.path.join(folder, name)
    with suppress(OSError, ValueError):
        if storage.is_file(path):
            return json.loads(storage.read_bytes(path, _LONGEST_STATE))
    return None


def listed_by(manifest: str) -> list[str]:
    """The paths of the shards that ``load_from_disk`` finds through this file."""
    folder, name = os.path.split(manifest)
    if (splits := data_folders(folder, [name])) is not None:
        return [shard for split in splits for shard in listed_by(os.path.join(folder, split, STATE))]
    return [os.path.join(folder, shard) for shard in data_files(folder, [name]) or ()]


def descriptions(folder: str) -> list[str]:
    """The files that ``load_from_disk`` needs beside the shards of a folder, which is given by its absolute path."""
    if not read_state(folder):
        return []
    paths = [os.path.join(folder, STATE), os.path.join(folder, _INFO), os.path.join(os.path.dirname(folder), SPLITS)]
    return list(filter(storage.is_file, paths))


def refuse_if_logged(folder: str) -> None:
    for table, (log, pattern) in _LOGS.items():
        if any(re.fullmatch(pattern, name) for name in storage.names_in(os.path.join(folder, log))):
            raise UsageError(
                f"{folder} is {table}. Only its log tells which of its files are live, so reading them all would "
                "bring deleted rows back. Export the table to Parquet with the program that wrote it, and give that."
            )
