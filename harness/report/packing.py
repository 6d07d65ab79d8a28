"""The page's larger data, in compressed blocks that the browser unpacks when a view needs them."""

import base64
import gzip
from collections.abc import Iterable
from dataclasses import dataclass, field

from pydantic_core import to_json


def packed(value: object) -> str:
    content = to_json(value, inf_nan_mode="null", fallback=str)
    return base64.b64encode(gzip.compress(content, 6, mtime=0)).decode()


@dataclass
class Blocks:
    _blocks: list[tuple[float, str, str]] = field(default_factory=list)

    def add(self, kind: str, parts: Iterable[str]) -> None:
        every = list(parts)
        self._blocks += [(n / len(every), f"{kind}-{n}", part) for n, part in enumerate(every)]

    def in_order(self) -> list[tuple[str, str]]:
        """By name. The first of each kind come first, so a large page works before it has loaded."""
        return [(name, part) for _, name, part in sorted(self._blocks, key=lambda block: block[0])]
