"""The works of a class, each with what it shares and with whom.

Two students who copy one source also share its words with each other. So the documents outside the class are credited
first, and a classmate only with what they leave. To know who the classmates are, all the texts are read before the
first is checked. They wait in a temporary file.
"""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterator, Set
from functools import cached_property
from itertools import count, groupby
from typing import NamedTuple

import numpy as np

from lshdb.errors import BadRecordError
from lshdb.index import reading
from lshdb.index.search.passages import Found, Source
from lshdb.jobs.passages.texts import Text, Texts
from lshdb.sketch.arrays.ragged import Int64s
from lshdb.sketch.passages.credit import Matches, Turn
from lshdb.sources.fields import Reject
from lshdb.spool import Spool


class Origin(NamedTuple):
    """What a source counts as: itself, or when submissions are checked, the submission that it is a file of."""

    name: str
    is_classmate: bool


class File:
    """One checked text. ``sources`` are in the order of their ids, and ``origins`` has a number for each."""

    def __init__(self, label: str, found: Found, sources: list[Source], origins: Int64s) -> None:
        self.label = label
        self.query = found.query
        self.sources = sources
        self.origins = origins
        self.matches = Matches(found.query, [source.evidence for source in sources])


class Work:
    """An origin that has under the ``least`` share of its words is left out of all its figures."""

    def __init__(self, label: str, files: list[File], origins: list[Origin], least: float, min_words: int) -> None:
        self.label = label
        self.files = files
        self.origins = origins  # by their numbers
        self.words = sum(file.query.counted for file in files)  # without templates and quotations
        self._min_words = min_words
        self.is_short = self.words < min_words
        self.is_classmate = np.array([origin.is_classmate for origin in origins], bool)
        self.has_least_share = least > 0
        shared_words = np.sum([file.matches.words_by(file.origins, len(origins)) for file in files], axis=0)
        self._shares = shared_words / max(self.words, 1)
        self.is_counted = self._shares >= least  # for each origin

    def against(self, classmate: str) -> Work:
        """The same work, as if it had no other classmate."""
        alone = Work(self.label, self.files, self.origins, least=0, min_words=0)
        is_chosen = np.array([origin.name == classmate for origin in self.origins], bool)
        alone.is_counted = self.is_counted & (is_chosen | ~self.is_classmate)
        return alone

    def shares_of_classmates(self) -> dict[str, float]:
        """What each has, beyond what the documents outside the class have. Less than a passage is nothing."""
        is_outside = self.is_counted & ~self.is_classmate
        words = np.zeros(len(self.origins), np.int64)
        for file in self.files:
            words += file.matches.words_by(file.origins, len(self.origins), beyond=is_outside[file.origins])
        chosen = (self.is_counted & self.is_classmate & (words >= self._min_words)).nonzero()[0].tolist()
        return {self.origins[number].name: int(words[number]) / self.words for number in chosen}

    @property
    def share(self) -> float:
        """Of its words, those that any source has."""
        return sum(file.matches.words(self.is_counted[file.origins]) for file in self.files) / max(self.words, 1)

    def shares(self) -> dict[Origin, float]:
        """What each origin has, whoever is credited with it."""
        shares = self._shares.tolist()
        return {self.origins[number]: shares[number] for number in self.is_counted.nonzero()[0].tolist()}

    @cached_property
    def turns(self) -> list[list[Turn]]:
        """For each file, its credited sources."""
        tiers = [self.is_counted & ~self.is_classmate, self.is_counted & self.is_classmate]
        return [list(file.matches.credit([tier[file.origins] for tier in tiers])) for file in self.files]

    def credited(self) -> list[Origin]:
        """The one that is credited with the most words comes first."""
        words = Counter[Origin]()
        for file, turns in zip(self.files, self.turns, strict=True):
            for turn in turns:
                words[self.origins[file.origins[turn.source]]] += len(turn.words)
        return [origin for origin, _ in words.most_common()]


class Class:
    """All that is checked in one call. ``skip_bad`` is as for a ``Reader``."""

    def __init__(self, texts: Texts, skip_bad: bool | Reject) -> None:
        self.texts = texts
        self.failures: list[BadRecordError] = []
        self._pages = Spool[list[Text]](page_size=1)
        self._work_of: dict[str, str] = {}  # for the id that each text has if it is stored
        self._origins: dict[str, Origin] = {}  # by a source's id

        def note(error: BadRecordError) -> None:
            self.failures.append(error)
            if callable(skip_bad):
                skip_bad(error)

        for page in texts.read(note if skip_bad else False):
            self._pages.extend([page])
            for label, asked in page:
                if asked.except_id is not None:
                    self._work_of[asked.except_id] = asked.submission or label
        self._submissions = texts.source.submissions()
        if texts.are_submissions:
            self._warn_unless_stored()

    def _warn_unless_stored(self) -> None:
        """Classmates are found through the collection, so a class that it lacks would seem to share nothing."""
        missing = set(self._work_of.values()) - self.stored()
        if missing:
            logging.getLogger("lshdb").warning(
                "Submissions that the collection does not hold under these paths: %s, such as %s. No other is compared "
                "with them, and a copy under another path is found as their source. Add them first.",
                len(missing),
                min(missing),
            )

    def works(self, only_what_adds: bool = False, spans: bool = False, only: Set[str] | None = None) -> Iterator[Work]:
        """Those that have a text, or ``only`` those with these labels.

        With ``only_what_adds`` the sources that would be credited with nothing may be missing.
        """
        pages = (
            [text for text in page if only is None or (text.asked.submission or text.label) in only]
            for page in self._pages
        )
        is_classmate = (lambda source: self._origin(source).is_classmate) if only_what_adds else None
        checked = self.texts.checked(filter(None, pages), is_classmate, spans)
        numbers = count()  # Two texts may have one label.
        for _, group in groupby(checked, lambda pair: pair[0].asked.submission or next(numbers)):
            yield self._work(list(group))

    def stored(self) -> set[str]:
        """The works that the collection holds too."""
        found = self.texts.snapshots.attempt(reading.costs, list(self._work_of))
        return {self._work_of[key] for key, _, _ in found}

    def empty(self) -> list[str]:
        """The submissions that have no file."""
        return [label for label, files in self._submissions.items() if not files]

    def unreadable(self) -> list[str]:
        """The texts that could not be read, or the submissions of which no file could."""
        if not self.texts.are_submissions:
            # A message begins with the file and the line.
            return [error.id or str(error).partition(": ")[0] for error in self.failures]
        read = set(self._work_of.values())
        return [label for label, files in self._submissions.items() if files and label not in read]

    def _work(self, checked: list[tuple[Text, Found]]) -> Work:
        numbers: dict[Origin, int] = {}
        files = []
        for text, found in checked:
            sources = sorted(found.sources)
            origins = [numbers.setdefault(self._origin(source), len(numbers)) for source in sources]
            files.append(File(text.label, found, sources, np.array(origins, np.int64)))
        first, _ = checked[0]
        least = self.texts.request.min_containment
        min_words = self.texts.snapshots.generation.settings.min_words or 0
        return Work(first.asked.submission or first.label, files, list(numbers), least, min_words)

    def _origin(self, source: Source) -> Origin:
        if source.id not in self._origins:
            if not self.texts.are_submissions:
                origin = Origin(source.id, source.id in self._work_of)
            else:
                name = self._work_of.get(source.id) or source.submission or source.id
                origin = Origin(name, name in self._submissions)
            self._origins[source.id] = origin
        return self._origins[source.id]
