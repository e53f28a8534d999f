"""Draws cost and quality curves as an SVG, a panel for each."""

import math

WIDTH, HEIGHT = 420, 330
LEFT, RIGHT, TOP, BOTTOM = 62, 396, 40, 274


def draw(panels):
    body = "\n".join(
        f'<g transform="translate({index * WIDTH})">\n{_panel(title, curve)}\n</g>'
        for index, (title, curve) in enumerate(panels.items())
    )
    width = WIDTH * len(panels)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{HEIGHT}" '
        'font-family="sans-serif" font-size="12">\n'
        f'<rect width="{width}" height="{HEIGHT}" fill="white"/>\n{body}\n</svg>\n'
    )


def _panel(title, curve):
    low, high = 5 * math.floor(min(curve) * 20), 5 * math.ceil(max(curve) * 20)

    def x(share):
        return round(LEFT + share * (RIGHT - LEFT), 1)

    def y(accuracy):
        return round(BOTTOM - (accuracy * 100 - low) / (high - low) * (BOTTOM - TOP), 1)

    middle = x(0.5)
    parts = [_text(middle, 22, title, extra='font-weight="bold"')]
    for percent in range(low, high + 1, 5):
        parts.append(f'<path d="M{LEFT} {y(percent / 100)}H{RIGHT}" stroke="#e3e3e3"/>')
        parts.append(_text(LEFT - 6, y(percent / 100) + 4, f"{percent}%", "end"))
    parts += [_text(x(step / 4), BOTTOM + 18, f"{step * 25}%") for step in range(5)]
    points = " ".join(
        f"{x(step / 100)},{y(curve[round(step / 100 * (len(curve) - 1))])}" for step in range(101)
    )
    chance, ours = 'stroke="#777" stroke-dasharray="5 4"', 'stroke="#1763b8" stroke-width="2"'
    parts += [
        f'<path d="M{LEFT} {y(curve[0])}L{RIGHT} {y(curve[-1])}" {chance}/>',
        f'<polyline points="{points}" fill="none" {ours}/>',
        _text(middle, BOTTOM + 40, "Cost: prompts sent to the strong model"),
        _text(-(TOP + BOTTOM) / 2, 18, "Correct answers", extra='transform="rotate(-90)"'),
    ]
    for height, style, name in ((32, ours, "by difficulty"), (14, chance, "at random")):
        parts.append(f'<path d="M{RIGHT - 116} {BOTTOM - height}h26" {style}/>')
        parts.append(_text(RIGHT - 84, BOTTOM - height + 4, name, "start"))
    return "\n".join(parts)


def _text(x, y, words, anchor="middle", extra=""):
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}" {extra}>{words}</text>'
