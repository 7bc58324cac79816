"""What a load carries from one batch to the next, to spare look-ups."""

from dataclasses import dataclass, field

from lshdb.index.postings.filtering import StoredHashes
from lshdb.index.set_cache import SetCache


@dataclass
class LoadCache:
    stored: StoredHashes = field(default_factory=StoredHashes)
    sets: SetCache = field(default_factory=SetCache)
