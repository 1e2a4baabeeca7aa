"""Telling LP and MPS files from the rest, without loading their reader."""

import re

from lehr.formats.source import Source

_LP = re.compile(
    r"(?:\s|\\.*+)*+(?:min|max)(?:imi[sz]e|imum)?\s(?s:.*?)^[ \t]*+(?:subject to|s\.?t\.?|bounds|binary|binaries)\s"
    r"|(?:\s|\\.*+)*+(?:min|max)(?:imi[sz]e|imum)?\s++[^\s:]++ ?:",
    re.IGNORECASE | re.MULTILINE,
)
_MPS = re.compile(r"^ROWS[ \t]*+\n[ \t]*+[NLGE][ \t]", re.MULTILINE)


def detect_lp(source: Source) -> str | None:
    """Name the format, or return None if this is neither."""
    if source.suffix in (".lp", ".mps"):
        return source.suffix[1:]
    return "lp" if _LP.match(source.head) else "mps" if _MPS.search(source.head) else None
