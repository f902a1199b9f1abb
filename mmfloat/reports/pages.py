"""Pages that hold their own styles and scripts, and in which users' text stays text."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from mmfloat import __version__

REPORT = "report.html"
ASSETS = Path(__file__).parent / "assets"


def rounded(value: float, digits: int = 2) -> str:
    """To so many significant digits, but with all of those before the point."""
    return f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) else f"{round(value, 4) + 0.0:.{digits}g}"


def write_page(path: Path, template: Path, **values: Any) -> None:
    """In the template, `asset(name)` is the text of a file beside it, or of one that all pages share."""
    loader = FileSystemLoader([template.parent, ASSETS])
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    pages.filters.update(count="{:,}".format, rounded=rounded)
    pages.globals.update(version=__version__, asset=lambda name: loader.get_source(pages, name)[0])
    pages.get_template(template.name).stream(values).dump(str(path), "utf-8", "backslashreplace")
