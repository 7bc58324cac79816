"""What a load carries from one batch to the next."""

from dataclasses import dataclass, field

from lshdb.store.novelty import Novelty
from lshdb.store.set_cache import SetCache


@dataclass
class Memory:
    novelty: Novelty = field(default_factory=Novelty)
    cache: SetCache = field(default_factory=SetCache)
