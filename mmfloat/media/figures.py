"""Saving plots."""

import warnings
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure


def literal(text: str) -> str:
    """A user's name as plain text: matplotlib reads '$' as maths, and hides legend entries that start with '_'."""
    escaped = text.replace("$", r"\$")
    return f" {escaped}" if text.startswith("_") else escaped


def save_as(figure: Figure, path: Path, dpi: float = 120) -> None:
    """In the format of its suffix. A PDF gets the TrueType fonts that journals ask for."""
    with warnings.catch_warnings(), matplotlib.rc_context({"pdf.fonttype": 42}):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(path, dpi=dpi)


def save_figure(figure: Figure, path: Path) -> None:
    """As a picture at `path`, and beside it as a vector PDF."""
    save_as(figure, path)
    figure.set_layout_engine("none")  # which is most of the time, and need not be done again
    save_as(figure, path.with_suffix(".pdf"))
