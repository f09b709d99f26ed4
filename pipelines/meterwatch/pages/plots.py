"""Small inline SVG plots. Their colours come from the classes in `page.css`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from meterwatch.core.arrays import Floats, Ints
from meterwatch.core.clock import date_of

Tone = Literal["main", "other", "ideal", "alarm"]
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 32, 26, 24


def _short(value: float) -> str:
    """Short enough for the margin of a plot."""
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if value >= 10 * size or value >= size > 1e3:
            return f"{value / size:g}{suffix}"
    return f"{value:,g}"


@dataclass(frozen=True)
class Line:
    label: str
    x: ArrayLike
    y: ArrayLike  # NaN breaks the line
    tone: Tone = "main"
    dots: bool = False


@dataclass(frozen=True)
class Mark:
    value: float
    low: float = np.nan
    high: float = np.nan
    tone: Tone = "main"


def line_plot(
    title: str,
    lines: Sequence[Line],
    x_ticks: Mapping[float, str],
    *,
    y_text: Callable[[float], str] = _short,
    marker: tuple[float, str] | None = None,
    size: tuple[int, int] = (460, 200),
) -> Markup:
    """The y axis starts at zero. `marker` is a labelled upright line."""
    width, height = size
    every_x = np.concatenate([list(x_ticks), *(np.asarray(line.x, float) for line in lines)])
    y_ticks = _round_ticks(np.concatenate([np.asarray(line.y, float) for line in lines]))
    across = _scale(every_x.min(), every_x.max(), _LEFT, width - _RIGHT)
    up = _scale(0, y_ticks[-1], height - _BOTTOM, _TOP)
    parts = _frame(title, y_ticks, up(y_ticks), width, y_text)
    parts += [_text(across(x), height - 6, label, "middle") for x, label in x_ticks.items()]
    parts += [_drawn(line, across(line.x), up(line.y)) for line in lines]
    if marker:
        x = across(marker[0])
        parts += [_path("alarm rule", f"M{x:.0f} {_TOP - 8}V{height - _BOTTOM}")]
        parts += [_text(x, 12, marker[1], "middle", "alarm")]
    keys = [Markup('<span class="key {0.tone}">{0.label}</span>').format(line) for line in lines]
    figure = Markup("<figure>{}<figcaption>{}</figcaption></figure>")
    return figure.format(_svg(title, size, parts), Markup().join(keys))


def wide_plot(
    title: str, lines: Sequence[Line], days: Ints, marker: tuple[float, str] | None = None
) -> Markup:
    """Over time, across the page. A phone gets a drawing of its own, with text that it can show."""
    return Markup('<div class="wide">{}</div><div class="narrow">{}</div>').format(
        line_plot(title, lines, date_ticks(days, 6), marker=marker, size=(980, 240)),
        line_plot(title, lines, date_ticks(days, 3), marker=marker, size=(380, 200)),
    )


def date_ticks(days: Ints, count: int) -> dict[float, str]:
    style = "%d %b" if days[-1] - days[0] < 200 else "%b %Y"
    at = days[np.linspace(0, len(days) - 1, count).round().astype(int)]
    return {day: date_of(day).strftime(style).lstrip("0") for day in at}


def bar_plot(title: str, counts: Mapping[str, int], size: tuple[int, int] = (460, 200)) -> Markup:
    """A bar for each count, in order. With many bars, only some are labelled."""
    width, height = size
    y_ticks = _round_ticks(np.array([5, *counts.values()], float))
    up, pitch = (
        _scale(0, y_ticks[-1], height - _BOTTOM, _TOP),
        (width - _LEFT - _RIGHT) / len(counts),
    )
    parts = _frame(title, y_ticks, up(y_ticks), width, _short)
    every = int(np.ceil(11 * max(map(len, counts)) / pitch))
    for place, (label, count) in enumerate(counts.items()):
        left, top = _LEFT + pitch * (place + 0.1), up(count)
        steps = f"M{left:.1f} {height - _BOTTOM}V{top:.0f}h{0.8 * pitch:.1f}V{height - _BOTTOM}"
        parts.append(_path("main filled", steps))
        if place % every == 0:
            parts.append(_text(left + 0.4 * pitch, height - 6, label, "middle"))
    return Markup("<figure>{}</figure>").format(_svg(title, size, parts))


def gauge(marks: Sequence[Mark], span: tuple[float, float], rule: float | None = None) -> Markup:
    """Values with their intervals, one above the other, to stand beside the numbers in a table."""
    width, height = 180, 8 + 9 * len(marks)
    across = _scale(*span, 5, width - 5)
    parts = [_path("grid", f"M5 0V{height}M{width - 5} 0V{height}")]
    if rule is not None:
        parts.append(_path("other rule", f"M{across(rule):.0f} 0V{height}"))
    for row, mark in enumerate(marks):
        value, low, high = across([mark.value, mark.low, mark.high])
        y = 8 + 9 * row
        if np.isfinite(low + high):
            parts.append(_path(mark.tone, f"M{low:.0f} {y}H{high:.0f}"))
        if np.isfinite(value):
            parts.append(_path(f"{mark.tone} dot", f"M{value:.0f} {y}h0"))
    return _svg("The figures in this row", (width, height), parts)


def _frame(
    title: str, ticks: Floats, ys: Floats, width: int, y_text: Callable[[float], str]
) -> list[Markup]:
    parts = [_text(0, 12, title, "start")]
    for tick, y in zip(ticks, ys, strict=True):
        parts += [_path("grid", f"M{_LEFT} {y:.0f}H{width - _RIGHT}")]
        parts += [_text(_LEFT - 6, y + 4, y_text(tick), "end")]
    return parts


def _drawn(line: Line, xs: Floats, ys: Floats) -> Markup:
    present = np.isfinite(ys)
    joined = np.concatenate([[False], present[:-1]])
    points = zip(xs[present], ys[present], joined[present], strict=True)
    # `h0` gives a point between two gaps a length, so that it is drawn.
    steps = [f"L{x:.0f} {y:.0f}" if on else f"M{x:.0f} {y:.0f}h0" for x, y, on in points]
    drawn = _path(line.tone, "".join(steps))
    if line.dots:
        dots = (f"M{x:.0f} {y:.0f}h0" for x, y in zip(xs[present], ys[present], strict=True))
        drawn += _path(f"{line.tone} dot", "".join(dots))
    return drawn


def _round_ticks(values: Floats) -> Floats:
    """From zero to just past the largest value, in steps of 1, 2 or 5 times a power of ten."""
    top = values[np.isfinite(values)].max(initial=0) or 1.0
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(top / 5))
    step = steps[np.argmax(steps * 5 >= top)]
    return step * np.arange(np.ceil(top / step) + 1)


def _scale(low: float, high: float, start: float, end: float) -> Callable[[ArrayLike], Floats]:
    """Maps values to pixels, holding them inside the plot."""
    extent = high - low or 1
    return lambda at: start + (end - start) * np.clip((np.asarray(at, float) - low) / extent, 0, 1)


def _path(classes: str, steps: str) -> Markup:
    return Markup('<path class="{}" d="{}"/>').format(classes, steps)


def _text(x: ArrayLike, y: float, text: str, anchor: str, tone: str = "") -> Markup:
    element = Markup('<text class="{}" x="{:.0f}" y="{:.0f}" text-anchor="{}">{}</text>')
    return element.format(tone, x, y, anchor, text)


def _svg(label: str, size: tuple[int, int], parts: Sequence[Markup]) -> Markup:
    svg = Markup('<svg role="img" aria-label="{0}" viewBox="0 0 {1} {2}" width="{1}">{3}</svg>')
    return svg.format(label, *size, Markup().join(parts))
