"""What a load carries from one batch to the next, to spare look-ups."""

from dataclasses import dataclass, field

from lshdb.index.postings.run_cache import RunCache
from lshdb.index.set_cache import SetCache


@dataclass
class LoadCache:
    sets: SetCache = field(default_factory=SetCache)
    runs: RunCache = field(default_factory=RunCache)

    def expect_epoch(self, epoch: bytes) -> None:
        if not self.runs.expect_epoch(epoch):
            self.sets = SetCache()
