"""Draws docs/pictures/performance.svg from the tables of docs/performance.md: python3 bench/plot.py"""

import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
ROWS = ("`match`, four terms", "`test.ping`, 4", "`test.ping`, 10,000", "One minion down", "`-b 10%`", "One job with")
WIDTH, LEFT, LONGEST_BAR, ROW_HEIGHT = 760, 330, 360, 40


def seconds(cell: str) -> float:
    """The last time before any remark on CPU or the screen."""
    return float(re.findall(r"([\d.]+) s\b", cell.split(";")[0])[-1])


def main() -> None:
    lines = (DOCS / "performance.md").read_text().splitlines()
    table = [line.strip("| ").split(" | ") for start in ROWS for line in lines if line.startswith(f"| {start}")]
    rows = [(cells[0].replace("`", ""), seconds(cells[1]), seconds(cells[-1])) for cells in table]
    scale = LONGEST_BAR / max(salt for _, _, salt in rows)
    height = ROW_HEIGHT * len(rows) + 44
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
             'font-family="sans-serif" font-size="12" fill="#24292f">',
             f'<rect width="{WIDTH}" height="{height}" fill="#fff"/>',
             f'<text x="{LEFT}" y="20">Seconds: <tspan fill="#0e7c86" font-weight="bold">saltscope</tspan> above, '
             '<tspan fill="#6e7781" font-weight="bold">Salt</tspan> below</text>']
    for number, (work, ours, salt) in enumerate(rows):
        top = 34 + number * ROW_HEIGHT
        parts.append(f'<text x="{LEFT - 10}" y="{top + 19}" text-anchor="end">{escape(work)}</text>')
        for y, time, colour in ((top, ours, "#0e7c86"), (top + 15, salt, "#afb8c1")):
            parts.append(f'<rect x="{LEFT}" y="{y}" width="{time * scale:.1f}" height="13" fill="{colour}"/>')
            parts.append(f'<text x="{LEFT + time * scale + 6:.1f}" y="{y + 11}">{time:g}</text>')
    (DOCS / "pictures/performance.svg").write_text("\n".join([*parts, "</svg>\n"]))


main()
