"""The result of ``find`` in words, for a terminal or a page."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator

from lshdb.output.terminal import counted, harmless, similarity_text
from lshdb.results import FindResult
from lshdb.spelling import option

_NAMES_SHOWN = 10  # of the files that could not be read for one reason
_MARGIN = " " * 8
_BEFORE_A_COMMAND = "Install it with: "


def cluster_lines(result: FindResult, width: int) -> Iterator[str]:
    """Each kept member is followed by those that ``clean`` would drop for it, with their similarity."""
    cluster = 0
    for found, caption in zip(result, result.captions, strict=True):
        if found.cluster != cluster:
            cluster = found.cluster
            what = "identical files that could not be read" if caption.is_unread else "near-duplicates"
            yield f"Group {cluster:,}: {caption.cluster_size:,} {what}"
        mark = (
            "same"
            if caption.is_unread
            else "kept"
            if found.similarity is None
            else similarity_text(found.similarity, 2)
        )
        yield f"  {mark}  {_fitted(_one_line(caption.name), width - len(_MARGIN))}"
        if caption.opening and found.kept:
            yield _MARGIN + " ".join(caption.opening.split())[: width - len(_MARGIN)]


def summary_lines(result: FindResult, width: int, explains_marks: bool) -> Iterator[str]:
    """What was found, what could not be read, and what to try."""

    def wrapped(text: str, indent: str = "") -> list[str]:
        return textwrap.wrap(
            _one_line(text), width, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
        )

    read = counted(result.read, "document")
    if result.duplicates:
        marks = ' A number is the similarity, from 0 to 1, to the "kept" one above it.' * explains_marks
        yield from wrapped(
            f"Of {read}, {result.duplicates:,} {'is a duplicate' if result.duplicates == 1 else 'are duplicates'}, "
            f"which lshdb clean would drop. Nothing was changed.{marks}"
        )
    else:
        yield from wrapped(f"No near-duplicates among {read}, at a similarity of {result.threshold} or more.")

    if result.unreadable:
        yield from wrapped(f"{counted(len(result.unreadable), 'file')} could not be read:")
    for reason, names in unreadable_by_reason(result).items():
        more = f", and {len(names) - _NAMES_SHOWN:,} more" * (len(names) > _NAMES_SHOWN)
        yield from wrapped(", ".join(names[:_NAMES_SHOWN]) + f"{more}:", indent="  ")
        reason, before, command = reason.partition(_BEFORE_A_COMMAND)
        yield from wrapped(reason + before, indent="    ")
        if command:  # It can be pasted into a shell, even if it takes two lines.
            parts = textwrap.wrap(command, width - len(_MARGIN), break_on_hyphens=False, break_long_words=False)
            yield " \\\n".join(f"      {part}" for part in parts)
    if result.rejected:
        yield from wrapped(f"{counted(result.rejected, 'bad record')} left out. {option('skip_bad', True)} lists all.")
    for message in result.first_rejected:
        yield from wrapped(message, indent="  ")
    for sentence in [*more_pairs_text(result), *result.advice]:
        yield from wrapped(sentence)


def unreadable_by_reason(result: FindResult) -> dict[str, list[str]]:
    names = defaultdict(list)
    for file in result.unreadable:
        names[file.reason].append(file.name)
    return names


def more_pairs_text(result: FindResult) -> list[str]:
    gains = []
    pairs_before = 0
    for threshold, pairs, is_estimate in result.more_pairs:
        if pairs > pairs_before:
            count = (
                f"about {counted(int(float(f'{pairs:.2g}')), 'more pair')}"
                if is_estimate
                else counted(pairs, "more pair")
            )
            gains.append(f"{option('threshold', threshold)} would give {count}.")
        pairs_before = pairs
    if gains or not result.more_pairs:
        return gains

    lowest = result.more_pairs[-1]
    nothing = f"{option('threshold', lowest.threshold)} would give no more pairs{' in a sample' * lowest.is_estimate}."
    if result.duplicates:
        return [nothing]
    return [f"{nothing} To find texts that share only a passage, see lshdb passages --help."]


def _one_line(text: str) -> str:
    return harmless(text.replace("\n", "\\n").replace("\t", "\\t"))


def _fitted(name: str, width: int) -> str:
    """A long path loses the middle of its folders. The name of the file stays whole."""
    folders, _, last = name.rpartition("/")
    room = width - len(last) - len("…/")
    if len(name) <= width or not folders:
        return name
    head = max(room // 2, 0)
    tail = max(room - head, 0)
    return f"{folders[:head]}…{folders[len(folders) - tail :]}/{last}"
