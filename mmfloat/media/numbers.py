"""Numbers as people and spreadsheets write them, with a point or a comma before the decimals."""

import re
from dataclasses import dataclass
from typing import Self

_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")


def decimal(text: str) -> float:
    """For files whose numbers have no marks between thousands."""
    return float(text.replace(",", "."))


@dataclass(frozen=True)
class NumberStyle:
    """How one table writes its numbers, which may have marks between thousands."""

    delimiter: str
    decimal_marks: str  # those that some number in the table uses beyond doubt

    @classmethod
    def of(cls, text: str, delimiter: str) -> Self:
        def is_used(mark: str) -> bool:
            edge = '"' if mark == delimiter else rf'["\n {re.escape(delimiter)}]'
            number = rf"(?:(?:0|\d{{4,}})[{mark}]\d+|\d+[{mark}](?:\d\d?|\d{{4,}}))"
            return re.search(rf"{edge}{number}(?:{edge}|$)", text) is not None

        return cls(delimiter, "".join(filter(is_used, ".,")))

    def __call__(self, text: str) -> float:
        if text.isdecimal():
            return float(text)
        text = "".join(text.split())  # spaces between thousands
        if "." in text and "," in text:  # the later mark is the decimal one
            text = text.replace("," if text.rfind(".") > text.rfind(",") else ".", "")
        elif (doubtful := _MAYBE_THOUSANDS.fullmatch(text)) and doubtful[1] not in self.decimal_marks:
            if self.decimal_marks:
                return float(text.replace(doubtful[1], ""))
            if doubtful[1] != ("," if self.delimiter == ";" else "."):
                raise ValueError(f"the '{doubtful[1]}' in '{text}' could mark thousands or decimals")
        return decimal(text)
