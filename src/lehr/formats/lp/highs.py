"""HiGHS as a parser. Whatever it says that it ignored or guessed at is an error."""

import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from lehr.base.errors import InputError, require
from lehr.formats.source import Source

# By default HiGHS drops or refuses coefficients that would trouble its own arithmetic.
_OPTIONS = {"log_to_console": False, "small_matrix_value": 1e-12, "large_matrix_value": np.inf, "infinite_cost": np.inf}
# An integer's bound that is a fraction or past 32 bits, as Pyomo's infinity is, draws two warnings but is kept.
_HARMLESS = re.compile(
    r"appears more than once in this|has inconsistent bounds|: not integer$|BOUNDS section: ignored 0 duplicate"
)
# Characters of a private-use plane stand in for those that HiGHS would take for syntax.
_ESCAPES = {code: 0xF0000 + code for code in range(128)}
_UNESCAPES = {escape: code for code, escape in _ESCAPES.items()}


def escaped(part: re.Match[str]) -> str:
    """A part of a name in a form that means nothing to HiGHS."""
    return part[0].translate(_ESCAPES)


def unescaped(name: str) -> str:
    return name if name.isascii() else name.translate(_UNESCAPES)


def parse(source: Source, text: str, format: str) -> Any:
    """Return the `HighsModel` of a text that has the lines of `source`."""
    highs = require("highspy", "lp").Highs()
    for option, value in _OPTIONS.items():
        highs.setOptionValue(option, value)
    log: list[str] = []
    highs.cbLogging.subscribe(lambda event: log.append(event.message))
    with tempfile.TemporaryDirectory() as folder, source.blamed(format.upper(), UnicodeError):
        path = Path(folder, f"model.{format}")
        path.write_bytes(text.encode())
        failed = highs.readModel(str(path)).name == "kError"
    messages = [line for line in log if line.startswith(("ERROR", "WARNING")) and not _HARMLESS.search(line)]
    if messages or failed:
        raise _explained(source, text, messages[0].replace(str(path), "the file") if messages else "", format)
    return highs.getModel()


def error_at(source: Source, text: str, position: int, cause: str) -> InputError:
    return source.error(unescaped(cause), text.count("\n", 0, position) + 1)


def _explained(source: Source, text: str, message: str, format: str) -> InputError:
    cause = re.sub(r"^\w+: *", "", unescaped(message.partition("\n")[0])).strip()
    place = re.search(r"--> the file:(\d+):(\d+)", message)
    line = int(place[1]) if place else None
    if "quadratic constraints are not supported" in cause:
        return source.error("only the objective's [ ] is divided by 2; in a constraint, leave that out", line)
    if "not supported by HiGHS" in cause:
        return source.error(cause.replace(" by HiGHS", ""), line)
    if "left-hand side of a constraint is ignored" in cause:
        return source.error("a constraint has a constant on its left-hand side; move it to the right", line)
    if "more warnings were not shown" in cause:
        return source.error("too many constraints name a variable twice; add up its terms in each")
    if "at/below tolerance" in cause:
        return source.error("a coefficient of 1e-12 or less cannot be read; scale its constraint or the objective up")
    return source.error(f"this is not a whole, valid {format.upper()} file: {cause}", line)
