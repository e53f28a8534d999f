"""Prints a benchmark's figures as Markdown, ready for docs/performance.md."""

import statistics


def figure(values):
    median = statistics.median(values)
    return f"{median:,.0f}" if median >= 100 else f"{median:.3g}"


def print_row(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(cells):
    print()
    print_row(cells)
    print(f"|{'---|' * len(cells)}")
