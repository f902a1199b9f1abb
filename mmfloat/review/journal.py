"""A user's decisions, in a file that only grows. Each is on disk before it is confirmed."""

import json
import os
from datetime import datetime
from pathlib import Path
from typing import Any

from mmfloat.errors import UserError

FORMAT_VERSION = 1
Entry = dict[str, Any]


class Journal:
    def __init__(self, path: Path) -> None:
        self.path, self.entries = path, list[Entry]()
        # A last line without its end was cut off by a kill, and so never confirmed.
        whole, end, rest = (path.read_bytes() if path.exists() else b"").rpartition(b"\n")
        self._length = len(whole + end)
        for number, line in enumerate([*whole.split(b"\n"), rest], 1):
            try:
                self.entries += [dict(json.loads(line))] if line.strip() else []
            except (ValueError, TypeError) as error:
                if line is not rest:
                    raise UserError(
                        f"{path}:{number}: this line is damaged. Mend or delete it; the others stay good."
                    ) from error
            else:
                self._length += len(rest) * (line is rest)
        self._lacks_end = self._length > len(whole + end)
        if any(entry.get("format_version", 0) > FORMAT_VERSION for entry in self.entries):
            raise UserError(f"{path} is from a newer mmfloat. Upgrade to open it.")
        self._last_id = max((entry["id"] for entry in self.entries), default=0)

    def add(self, kind: str, **values: Any) -> Entry:
        time = datetime.now().astimezone().isoformat(timespec="seconds")
        entry = {"format_version": FORMAT_VERSION, "id": self._last_id + 1, "time": time, "kind": kind, **values}
        line = b"\n" * self._lacks_end + json.dumps(entry, allow_nan=False).encode() + b"\n"
        with self.path.open("ab") as file:
            file.truncate(self._length)  # whatever a kill or a full disk left
            file.write(line)
            file.flush()
            os.fsync(file.fileno())
        self._length, self._last_id, self._lacks_end = self._length + len(line), entry["id"], False
        self.entries.append(entry)
        return entry
