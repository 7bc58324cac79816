"""What a load carries from one batch to the next, to spare look-ups."""

from dataclasses import dataclass, field

from lshdb.index.set_cache import SetCache
from lshdb.index.write.bloom import WrittenKeys


@dataclass
class LoadCache:
    written: WrittenKeys = field(default_factory=WrittenKeys)
    sets: SetCache = field(default_factory=SetCache)
