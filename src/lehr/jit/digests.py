"""Digests of the source that a kernel's machine code depends on, which decide when its cache is stale."""

import functools
import hashlib
import re
import sys
from pathlib import Path
from typing import Any

from numba import types


def argument_digests(signature: Any, kernel_module: str) -> list[bytes]:
    """`by_class` can lead into the module of an argument's class, which the kernel's own need not import."""
    package = kernel_module.partition(".")[0] + "."
    return [source_digest(name) for name in sorted(_modules_of(signature)) if name.startswith(package)]


def _modules_of(arguments: Any) -> set[str]:
    """The modules that define the named tuples among some Numba types."""
    tuples = [each for each in arguments if isinstance(each, types.BaseTuple)]
    own = {each.instance_class.__module__ for each in tuples if isinstance(each, types.BaseNamedTuple)}
    return own.union(*map(_modules_of, tuples))


@functools.cache
def source_digest(module_name: str) -> bytes:
    """Hash a module together with everything it imports from its own package, directly or not."""
    sources: dict[str, bytes] = {}
    pending = [module_name]
    while pending:
        name = pending.pop()
        if name not in sources:
            sources[name], imported = _read_module(name)
            pending.extend(imported)
    return hashlib.sha256(b"".join(name.encode() + sources[name] for name in sorted(sources))).digest()


@functools.cache
def _read_module(name: str) -> tuple[bytes, list[str]]:
    """A module's source, and the modules of its package named in its top-level `from ... import` lines."""
    source = Path(sys.modules[name].__file__ or "").read_bytes()
    statement = rf"^from ({re.escape(name.partition('.')[0])}[\w.]*) import (\([^)]*\)|.*)"
    imported = []
    for parent, members in re.findall(statement, source.decode(), re.MULTILINE):
        imported += [parent, *(f"{parent}.{member}" for member in re.findall(r"\w+", members))]
    return source, [module for module in imported if module in sys.modules]
