"""When a load need not look its ids up, which in a large collection is a fifth of the server's work."""

from lshdb.index.generations import Lock
from lshdb.index.write.changes import Changes

NEW_BEFORE_A_GUESS = 16_384  # ids in a row


class NewIds:
    """They are new for certain while the collection holds only what this load has added.

    After many new ones they are guessed to be. The unique index refutes a wrong guess, and the load guesses no more.
    """

    def __init__(self) -> None:
        self._alone_until: tuple[int, int] | None = None  # the generation and its next ordinal
        self._new_in_a_row, self._guessed_wrong = 0, False

    def are_certain(self, lock: Lock) -> bool:
        return not lock.documents or self._alone_until == (lock.generation.id, lock.next_ordinal)

    @property
    def are_likely(self) -> bool:
        return self._new_in_a_row >= NEW_BEFORE_A_GUESS and not self._guessed_wrong

    def note_write(self, lock: Lock, changes: Changes, were_certain: bool) -> None:
        self._alone_until = (lock.generation.id, lock.next_ordinal) if were_certain else None
        self._new_in_a_row = 0 if changes.replaced or changes.unchanged else self._new_in_a_row + len(changes.batch)

    def note_wrong_guess(self) -> None:
        self._guessed_wrong = True
