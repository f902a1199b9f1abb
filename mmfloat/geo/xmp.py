"""A photo's XMP as one flat table, whichever of its many equivalent forms was written."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from lxml import etree

_RDF_PARTS = ("xmpmeta", "RDF", "Description", "Seq", "Bag", "Alt", "li")


def number(value: Any) -> float | None:
    """Also of a fraction, as in '4971569/65536'."""
    with suppress(TypeError, ValueError, ZeroDivisionError):
        above, _, below = value.partition("/") if isinstance(value, str) else (value, "", "")
        return result if math.isfinite(result := float(above) / float(below or 1)) else None
    return None


def _entries(element: Any, above: str) -> Iterator[tuple[str, str]]:
    name = re.split("[}:]", element.tag)[-1]
    path = above if name in _RDF_PARTS else f"{above}/{name}".lstrip("/")
    for attribute, value in element.attrib.items():
        yield f"{path}/{re.split('[}:]', attribute)[-1]}".lstrip("/"), value
    yield path, (element.text or "").strip()
    for child in element.iterchildren(etree.Element):
        yield from _entries(child, path)


class Xmp(dict[str, str]):
    """By name without the namespace, which differs between firmwares. A structure's fields are 'Name/Field'."""

    def __init__(self, packet: bytes) -> None:
        with suppress(etree.XMLSyntaxError):
            root = etree.fromstring(packet.strip(b"\0 \n"), etree.XMLParser(recover=True, resolve_entities=False))
            for name, value in () if root is None else _entries(root, ""):
                self[name] = value or self.get(name, "")

    def number(self, *names: str) -> float | None:
        """The first that there is."""
        return next((found for name in names if (found := number(self.get(name))) is not None), None)

    def numbers(self, name: str) -> list[float]:
        """Of a list, after any date that stands before it. Empty if one is no number."""
        values = [number(part) for part in self.get(name, "").rpartition(";")[2].split(",")]
        return [] if None in values else [value or 0.0 for value in values]
