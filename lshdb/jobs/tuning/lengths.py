"""When texts are too short to be compared by their words. ``tune`` and ``find`` both say so."""

from lshdb.settings import Settings

_FEW_SHINGLES = 10


def why_too_short(settings: Settings, median_shingles: int) -> str | None:
    if not (settings.unit == "word" and 0 < median_shingles < _FEW_SHINGLES):
        return None
    words = median_shingles + settings.shingle_size - 1
    return f"The texts are very short (half have at most {words} words), so one changed word or space hides a match."
