"""One call of ``clean``. It runs the stages, and does the little that lies between them.

1. ``sketching`` reads each piece of the input, and finds the rows that contain a benchmark's record.
   With a collection, ``memory`` then finds those that duplicate a row that an earlier call has kept.
2. ``linking`` joins the rows into clusters.
3. ``judging`` decides which rows of each cluster stay.
4. ``dropping`` lists each piece's dropped rows. With ``--paragraphs``, these four then run again, on the paragraphs of
   the rows that stay.
5. ``rewriting`` writes each file again, with those edits. With a collection, the kept rows are then remembered.

``coordinator`` has the first three, which ``find`` runs too. What a collection holds may change between a killed run
and the next, so the later stages have a digest of its answers in their names.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from lshdb.jobs.cleaning import listing
from lshdb.jobs.cleaning.coordinator import Coordinator
from lshdb.jobs.cleaning.stages import dropping, judging, segments
from lshdb.jobs.cleaning.stages.dropping import Listed
from lshdb.jobs.cleaning.stages.rewriting import writing
from lshdb.jobs.cleaning.stages.rewriting.edits import PieceFiles
from lshdb.jobs.tasks.running import Runner, digest_of
from lshdb.jobs.tasks.workers import Workers
from lshdb.records.keeping import OLDEST, Keep
from lshdb.results import Annotation, CleanResult
from lshdb.sketch.arrays.ragged import Bools
from lshdb.spool import Spool

if TYPE_CHECKING:
    from lshdb.jobs.cleaning.memory import Memory


@dataclass(kw_only=True)
class Cleaning(Coordinator):
    memory: Memory | None
    _has_begun_writing: bool = False

    def run(self, output_folder: str | None, workers: Workers, work_dir: str | None) -> CleanResult:
        """Without an output folder nothing is written."""
        self.reporter.expect(
            writing=output_folder is not None,
            remembering=self.memory is not None,
            paragraphs=self.method.cuts_paragraphs,
        )
        try:
            with self.running(workers, work_dir, output_folder) as runner:
                return self._run_stages(runner, output_folder)
        except BaseException:
            if self._has_begun_writing and output_folder is not None:
                writing.remove_drafts(self.shards, output_folder)
            raise

    def _run_stages(self, runner: Runner, output_folder: str | None) -> CleanResult:
        method = self.method
        self.sketch(runner)
        recalled = judging.Recalled()
        if self.memory and not method.keep.keeps_all:
            sketches = segments.Segments(runner.folder, method.settings)
            recalled = self.memory.recall(sketches, self.reporter.of("recalling"))
        rows = self._decide(runner, method.keep, recalled, of_paragraphs=False)
        cuts = []
        if method.cuts_paragraphs:
            again = runner.under(f"paragraphs-{_digest_of_lists(rows)}-")
            self.sketch_paragraphs(again, rows)
            cuts = self._decide(again, OLDEST, judging.Recalled(), of_paragraphs=True)

        files = [
            PieceFiles(
                piece.drops_file, piece.notes_file if method.annotates else None, cuts[at].drops_file if cuts else None
            )
            for at, piece in enumerate(rows)
        ]
        if self.memory:
            is_kept = self._kept_rows([*rows, *cuts])
            self.memory.before_writing(is_kept)
        if output_folder is not None:
            self._write(runner, files, _digest_of_lists(rows) + _digest_of_lists(cuts), output_folder)
        if self.memory:
            self.memory.after_writing(is_kept, self.reporter.of("remembering"))

        lists_annotations = method.annotates and output_folder is None and files
        annotations = listing.all_annotations(self.shards, files) if lists_annotations else Spool[Annotation]()
        remembered = self.memory.place_of if self.memory else None
        return listing.result(self.shards, rows, cuts, self.rejected, self.against, remembered, annotations)

    def _decide(self, runner: Runner, keep: Keep, recalled: judging.Recalled, of_paragraphs: bool) -> list[Listed]:
        """Link and judge what has been sketched, and list each piece's drops."""
        self.judge(runner, keep, recalled, of_paragraphs)
        annotates = self.method.annotates and not of_paragraphs
        calls = [
            (self.method.settings, keep, number, layout, annotates, of_paragraphs)
            for number, layout in enumerate(self.layouts)
        ]
        return list(runner.run(f"drop-{digest_of(*recalled)}", dropping.list_drops, calls, lambda _: None))

    def _kept_rows(self, lists: list[Listed]) -> Bools:
        is_kept = np.ones(self.shards.rows, bool)
        for listed in lists:
            for page in dropping.read_pages(listed.drops_file):
                is_kept[page.drops["row"][page.drops["reason"] != dropping.PARAGRAPH]] = False
        return is_kept

    def _write(self, runner: Runner, files: list[PieceFiles], digest: str, output_folder: str) -> None:
        self._has_begun_writing = True
        report = self.reporter.of("writing")
        writing.write_all(runner, f"write-{digest}", self.shards, self.pieces, files, output_folder, report)
        annotates = self.method.annotates
        writing.write_manifests(self.shards, digest + repr(self.method.settings) * annotates, annotates, output_folder)


def _digest_of_lists(lists: list[Listed]) -> str:
    return f"{sum(listed.digest for listed in lists) % 2**64:x}"
