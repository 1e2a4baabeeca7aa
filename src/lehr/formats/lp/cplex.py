"""CPLEX's LP format, with the names and sections that Gurobi, OR-Tools and DOcplex write and HiGHS does not know."""

import difflib
import re
from typing import Any

import numpy as np

from lehr.base.errors import InputError
from lehr.formats.lp.cplex_extensions import without_extensions
from lehr.formats.lp.extensions import Extensions
from lehr.formats.lp.highs import error_at, escaped, parse
from lehr.formats.source import Source

# A bracket that touches a name is a subscript, as in x[0,-1]. One that opens quadratic terms follows a sign or a space.
_SUBSCRIPT = re.compile(r"\[(?<=[^\s:+\-*<>=\[]\[)(?:[^\s\[\]\\]|\[[^\s\[\]\\]*+\])*+\]")
_FLAGS = re.IGNORECASE | re.MULTILINE
# These only tell a MIP solver when to look at a row.
_MORE_ROWS = re.compile(r"\n[ \t]*+(?:lazy[ \t]++constraints(?:[ \t]++\d)?|user[ \t]++cuts)[ \t]*+$", _FLAGS)
_UNSUPPORTED = re.compile(
    r"^[ \t]*+(?:m\w++[ \t]++)?(multi-objectives|general[ \t]++constraints|pwl(?:obj)?$|scenario(?=[ \t]++\w++$))",
    _FLAGS,
)
_END = re.compile(r"^[ \t]*+end\b", _FLAGS)
_KEYWORDS = ("min", "max", "minimize", "maximize", "minimise", "maximise", "minimum", "maximum", "st", "s.t.", "st.")
_LISTS = ("bound", "bounds", "bin", "binary", "binaries", "gen", "general", "generals", "integer", "integers")
_HEADINGS = (*_KEYWORDS, *_LISTS, "semi", "semis", "semicontinuous", "sos", "end")


def parse_lp(source: Source, text: str, extensions: Extensions) -> Any:
    """Return the `HighsModel`, and add to `extensions` what it cannot hold."""
    text = _MORE_ROWS.sub("\nSubject To", _SUBSCRIPT.sub(escaped, re.sub(r"\\.*+", "", text)))
    text = without_extensions(source, text, extensions)
    try:
        model = parse(source, text, "lp")
    except InputError:
        if section := _UNSUPPORTED.search(text):
            cause = f"the section {section[1]!r} is not supported; use one objective, and linear or quadratic rows"
            raise error_at(source, text, section.start(), cause) from None
        raise
    _check_names(source, text, model, {*extensions.variables()})
    _narrow_binaries(source, text, model.lp_)
    return model


def _check_names(source: Source, text: str, model: Any, extended: set[str]) -> None:
    """Refuse a variable that was taken for a heading, and a misspelt heading that was taken for a variable."""
    lp = model.lp_
    used = (np.diff(lp.a_matrix_.start_) > 0) | (np.array(lp.col_cost_) != 0)
    used[np.array(model.hessian_.index_, np.intp)] = True
    for name, is_used in zip(lp.col_names_, used.tolist(), strict=True):
        if name.lower() in _HEADINGS:
            pattern = rf"^[ \t]*+{re.escape(name)}(?![^\s<>=+-])(?![ \t]*+:)"
            cause = f"{name!r} is a variable, but at the start of a line it begins a section; rename it, or write MPS"
        elif (
            not (is_used or name in extended)
            and name.isalpha()
            and difflib.get_close_matches(name.lower(), _HEADINGS, cutoff=0.85)
        ):
            pattern = rf"^[ \t]*+{name}[ \t]*+$"
            cause = f"{name!r} is no section of an LP file, nor a variable that the model uses"
        else:
            continue
        if found := re.search(pattern, text, re.MULTILINE):
            raise error_at(source, text, found.start(), cause)


def _narrow_binaries(source: Source, text: str, lp: Any) -> None:
    """HiGHS lets wider bounds make a binary variable a general integer. With its bound lifted, it shows which it is."""
    low, high, names = np.array(lp.col_lower_), np.array(lp.col_upper_), lp.col_names_
    integer = np.array([kind.name == "kInteger" for kind in lp.integrality_] or [False] * len(low), np.bool_)
    wide = integer & ((low < 0) | (high > 1))
    if wide.any():
        end = max((found.start() for found in _END.finditer(text)), default=len(text))
        lifted = "".join(f" 0 <= {names[column]} <= inf\n" for column in np.flatnonzero(wide).tolist())
        binary = wide & np.equal(parse(source, f"{text[:end]}\nBounds\n{lifted}End\n", "lp").lp_.col_upper_, 1)
        lp.col_lower_ = np.where(binary, np.maximum(low, 0), low)
        lp.col_upper_ = np.where(binary, np.minimum(high, 1), high)
