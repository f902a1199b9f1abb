"""Tables as Markdown and LaTeX, in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from tabulate import tabulate


def as_markdown(text: str) -> str:
    """Text that Markdown will not read as markup. An underscore inside a word is none."""
    return re.sub(r"[\\`*|<>\[\]&~]|(?<![^\W_])_|_(?![^\W_])", lambda found: "\\" + found[0], " ".join(text.split()))


def markdown_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """A short row ends in empty cells."""
    cells = [[as_markdown(str(cell)) for cell in row] + [""] * (len(headings) - len(row)) for row in rows]
    return tabulate(cells, list(map(as_markdown, headings)), "github", disable_numparse=True)


def latex_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """A `tabular` for the booktabs package, with the first column to the left and the others to the right."""
    cells = [[" ".join(str(cell).split()) for cell in row] + [""] * (len(headings) - len(row)) for row in rows]
    alignment = ["left"] + ["right"] * (len(headings) - 1)
    table = tabulate(cells, headings, "latex_booktabs", disable_numparse=True, colalign=alignment)
    # After a line's end, LaTeX would take these for its arguments.
    return re.sub(r"^ ([\[*])", r" {}\1", table, flags=re.MULTILINE)
