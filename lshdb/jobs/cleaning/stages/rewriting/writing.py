"""The tasks that write a data set's shards again, and the files that describe it as a whole."""

import json
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from xxhash import xxh3_64_hexdigest

from lshdb import storage
from lshdb.errors import LshdbError
from lshdb.jobs.cleaning import paragraphs
from lshdb.jobs.cleaning.pieces import Part
from lshdb.jobs.cleaning.shards import Shard, Shards
from lshdb.jobs.cleaning.stages.rewriting import columnar
from lshdb.jobs.cleaning.stages.rewriting.edits import ClusterNames, Edits, PieceFiles
from lshdb.jobs.cleaning.stages.rewriting.one_shard import Rewrite, make_folder_of
from lshdb.jobs.tasks.running import Done, Runner, Task
from lshdb.output.atomic import atomic_file, remove_draft
from lshdb.sources.files import Files
from lshdb.sources.folders import manifests

_CLUSTER_NAMES = "cluster-names"


class _Written(NamedTuple):
    outputs: dict[str, storage.Facts | None]  # how each stood when it had been written
    warnings: list[str]


def write_all(
    runner: Runner,
    stage: str,
    shards: Shards,
    pieces: list[list[Part]],
    edit_files: list[PieceFiles],
    folder: str,
    report: Callable[[float], None],
) -> None:
    """This is the coordinator's part. A task writes the shards that end in one piece."""
    assert shards.files
    files = replace(shards.files, paths=[])
    if edit_files and edit_files[0].notes:
        runner.folder.save(_CLUSTER_NAMES, ClusterNames(shards.all))
    calls: list[tuple[Any, ...]] = []
    sizes = []
    first_piece = 0  # the one in which the next shard to be written begins
    for number, parts in enumerate(pieces):
        ending = [part.shard for part in parts]
        goes_on = number + 1 < len(pieces) and pieces[number + 1][0].shard is ending[-1]
        if goes_on:
            ending.pop()
        if ending:
            calls.append((files, ending, edit_files[first_piece : number + 1], storage.absolute(folder)))
            sizes.append(_size_of(ending))
            first_piece = number if goes_on else number + 1
    calls = [(*call, len(calls) < runner.worker_count) for call in calls]
    results = runner.run(
        stage,
        write,
        calls,
        lambda done: report(done.fraction),
        sizes=sizes,
        still_holds=_are_as_written,
        here=shards.are_only_here,
    )
    an_output = None
    for written in results:
        an_output = an_output or next(filter(written.outputs.get, written.outputs), None)
        for warning in written.warnings:
            logging.getLogger("lshdb").warning("%s", warning)
    _confirm_visible(an_output)


def write(
    task: Task, files: Files, shards: list[Shard], edit_files: list[PieceFiles], folder: str, has_spare_core: bool
) -> _Written:
    edits = Edits(edit_files, task.folder.load(_CLUSTER_NAMES) if edit_files[0].notes else None)
    written = _Written({}, [])
    size = max(_size_of(shards), 1)
    size_done = 0
    for shard in shards:

        def report(bytes_read: int, before: int = size_done) -> None:
            task.report(Done(0, (before + bytes_read) / size))

        target = os.path.join(folder, shard.name)
        try:
            warning = Rewrite(replace(files), shard, edits, report, has_spare_core).to(target)
        except paragraphs.CannotCut as error:
            raise LshdbError(f"{shard.label}: {error}") from None
        written.outputs[target] = storage.facts(target)
        if warning:
            written.warnings.append(warning)
        size_done += _size_of([shard])
        task.report(Done(0, size_done / size))
    return written


def remove_drafts(shards: Shards, folder: str) -> None:
    """Those of workers that were killed."""
    for shard in shards.all:
        with suppress(OSError):
            remove_draft(os.path.join(folder, shard.name))


def _size_of(shards: list[Shard]) -> int:
    return sum(shard.file.size or 0 for shard in shards if shard.file)


def _confirm_visible(output: str | None) -> None:
    """A worker may have written it to a disk or a store of its own."""
    if output and os.path.basename(output) not in storage.names_in(os.path.dirname(output), afresh=True):
        raise LshdbError(f"A worker has written {output}, but it cannot be seen from here. Choose a shared place.")


def _are_as_written(written: _Written) -> bool:
    """An output of an earlier run may have been deleted or changed since."""
    return all(storage.facts(target) == facts for target, facts in written.outputs.items())


def write_manifests(shards: Shards, digest: str, annotates: bool, folder: str) -> None:
    """What makes a cleaned folder a Hugging Face data set again. ``digest`` is that of the edits."""
    for name, source in shards.descriptions.items():
        content = storage.read_bytes(source)
        if os.path.basename(name) == manifests.STATE:
            beside = (shard.name for shard in shards.all if os.path.dirname(shard.name) == os.path.dirname(name))
            state = json.loads(content)
            state["_data_files"] = [{"filename": os.path.basename(shard)} for shard in beside]
            # The library reuses what it has cached under a fingerprint, and these are other rows.
            state["_fingerprint"] = xxh3_64_hexdigest(content + digest.encode())
            content = json.dumps(state, indent=2).encode()
        elif os.path.basename(name) == manifests.SPLITS:  # a pattern may have chosen only some splits
            splits = (Path(name).with_name(split) for split in json.loads(content)["splits"])
            written = [split.name for split in splits if str(split / manifests.STATE) in shards.descriptions]
            content = json.dumps(json.loads(content) | {"splits": written}).encode()
        elif annotates:
            content = json.dumps(columnar.with_annotation_features(json.loads(content)), indent=2).encode()
        target = os.path.join(folder, name)
        make_folder_of(target)
        with atomic_file(target, sole_writer=True) as output:
            output.write(content)
