"""Small charts and figures for a terminal."""

from collections.abc import Sequence

from lshdb.results import CurvePoint

_WIDTH = 40
_EIGHTHS = " ▏▎▍▌▋▊▉"


def s_curve_chart(curve: Sequence[CurvePoint], threshold: float | None) -> str:
    """A bar for each similarity. Bars below the threshold are wasted comparisons; gaps above it, missed pairs."""
    lines = [
        f"Chance that a pair is compared, with {curve[0].bands} bands of {curve[0].rows} rows:",
        "",
        "similarity",
    ]
    first_above = threshold and next(point for point in curve if point.similarity >= threshold - 1e-9)
    for point in curve[1:]:
        if point is first_above:
            lines.append(f"{'':>10} ├{f' threshold {threshold} ':─^{_WIDTH}}┤")
        full, part = divmod(round(point.probability * _WIDTH * 8), 8)
        lines.append(
            f"{point.similarity:>10.2f} │{('█' * full + _EIGHTHS[part])[:_WIDTH]:<{_WIDTH}}│ {point.probability:7.2%}"
        )
    return "\n".join(lines)


def size_text(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 1000:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"
