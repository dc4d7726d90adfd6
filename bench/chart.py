"""An SVG chart of times on a logarithmic axis, each beside a peer's."""

import math
from dataclasses import dataclass
from html import escape

WIDTH, LEFT, RIGHT, TOP, PITCH = 1030, 335, 675, 76, 26
INK, MUTED, GRID, BLUE = "#1c2430", "#66707f", "#e4e8ee", "#1769c2"


@dataclass
class Bar:
    name: str
    ms: float
    peer: str = ""
    peer_ms: float | None = None


def figure(value: float) -> str:
    """Three significant digits, and never an exponent."""
    decimals = max(0, 2 - math.floor(math.log10(value))) if value > 0 else 0
    return f"{value:,.{decimals}f}"


def _text(x: float, y: float, words: str, color: str = INK, more: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y + 4:.1f}" fill="{color}" {more}>{escape(words)}</text>'


def _line(x1: float, y1: float, x2: float, y2: float, color: str, width: float = 1) -> str:
    return (
        f'<path d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}" stroke="{color}" stroke-width="{width}"/>'
    )


def _dot(x: float, y: float) -> str:
    return f'<circle cx="{x:.1f}" cy="{y}" r="5.5" fill="{BLUE}"/>'


def _ring(x: float, y: float) -> str:
    return f'<circle cx="{x:.1f}" cy="{y}" r="4" fill="white" stroke="{MUTED}" stroke-width="1.5"/>'


def _legend(y: int) -> list[str]:
    words = {38: "raymill", 128: "the quickest peer, in the same run"}
    return [_dot(26, y), _ring(116, y), *(_text(x, y, word, MUTED) for x, word in words.items())]


def chart(title: str, bars: list[Bar]) -> str:
    values = [ms for bar in bars for ms in (bar.ms, bar.peer_ms) if ms]
    low = math.floor(math.log10(min(values)))
    high = math.floor(math.log10(max(values))) + 1
    bottom = TOP + PITCH * len(bars)

    def x_of(ms: float) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log10(ms) - low) / (high - low)

    shapes = [_text(20, 24, title, more='font-size="16" font-weight="600"'), *_legend(52)]
    for power in range(low, high + 1):
        x = x_of(10**power)
        shapes += [_line(x, TOP, x, bottom, GRID)]
        shapes += [_text(x, bottom + 14, f"{10**power:g} ms", MUTED, 'text-anchor="middle"')]
    for index, bar in enumerate(bars):
        y = TOP + PITCH * index + PITCH // 2
        shapes += [_text(20, y, bar.name), _line(LEFT, y, RIGHT, y, GRID)]
        if bar.peer_ms:
            shapes += [_line(x_of(bar.ms), y, x_of(bar.peer_ms), y, MUTED, 2)]
            shapes += [_ring(x_of(bar.peer_ms), y)]
            shapes += [_text(RIGHT + 72, y, f"{figure(bar.peer_ms)}  {bar.peer}", MUTED)]
        shapes += [_dot(x_of(bar.ms), y)]
        shapes += [_text(RIGHT + 56, y, figure(bar.ms), BLUE, 'text-anchor="end"')]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 36}" '
        f'width="{WIDTH}" font-family="system-ui, sans-serif" font-size="13">'
    )
    paper = '<rect width="100%" height="100%" rx="8" fill="white"/>'
    return "\n".join([opening, f"<title>{escape(title)}</title>", paper, *shapes, "</svg>", ""])
