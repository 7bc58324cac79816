"""Which other settings would suit the files that ``find`` has read. It only says so, and never chooses by itself."""

import re

import numpy as np

from lshdb.jobs.cleaning.shards import Shard
from lshdb.jobs.finding.near_misses import Sample
from lshdb.jobs.tuning.lengths import why_too_short
from lshdb.settings import Settings
from lshdb.spelling import option

_HANGUL = re.compile("[\uac00-\ud7a3]")
_PROGRAM = re.compile(r"\.(c|cc|cpp|cs|go|h|hpp|java|js|kt|m|php|py|r|rb|rs|scala|sh|sql|swift|ts)$", re.IGNORECASE)


def on_settings(settings: Settings, shards: list[Shard], sample: Sample, unreadable: int) -> list[str]:
    if settings.unit != "word":
        return []
    if 2 * sum(bool(_PROGRAM.search(shard.name)) for shard in shards) > len(shards):
        return [f"Most files are programs. {option('unit', 'code')} compares them without their comments and layout."]
    if 2 * unreadable > len(shards):
        return [f"Most files could not be read as text. {option('unit', 'byte')} compares files of any kind."]
    if not len(sample.nodes):
        return []

    openings = sample.openings()
    why = why_too_short(settings, int(np.median(sample.nodes["shingles"])))
    if 2 * sum(map(_is_korean, openings)) > len(openings):
        why = "The texts are Korean, whose spaces writers place differently, and one moved space changes two words."
    return [f"{why} Comparing characters suits them better: {option('unit', 'char')}."] if why else []


def _is_korean(text: str) -> bool:
    return 3 * len(_HANGUL.findall(text)) > len(text)
