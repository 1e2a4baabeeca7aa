"""Handing the work done so far to whoever catches an exception."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from lehr.api.result import Result
from lehr.api.samples import Samples

_NOTE = "Lehr has kept "


@contextmanager
def carrying(salvage: Callable[[], Result | Samples] | None) -> Iterator[None]:
    """An exception leaves this context as it is, but for the attribute `result` and a note that says so."""
    try:
        yield
    except BaseException as error:
        # There may be nothing to keep yet, and no second failure may hide the first.
        with suppress(Exception):
            if salvage:
                _attach(error, salvage())
        raise


def _attach(error: BaseException, result: Result | Samples) -> None:
    """A call within the user's function may have attached its own result, which this one replaces."""
    taken = hasattr(error, "result") and not isinstance(error.result, Result | Samples)
    name = "lehr_result" if taken else "result"
    kept = f"the best state so far, of value {result.value}," if isinstance(result, Result) else "the draws so far"
    notes = [note for note in getattr(error, "__notes__", ()) if not note.startswith(_NOTE)]
    setattr(error, name, result)
    error.__notes__ = [*notes, f"{_NOTE}{kept} in this exception's `{name}`."]
