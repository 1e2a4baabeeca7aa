"""Prose and ciphertexts, and the keys that go with them."""

from typing import Any

from lehr.formats.source import Source


def read_text(path: str) -> str:
    source = Source.open(path)
    if not source.data:
        raise source.error("the file is empty")
    return source.text(names=True).removeprefix("\ufeff")


def read_key(path: str) -> Any:
    """A JSON object of symbols and letters, or one that has it as its "key"."""
    source = Source.open(path)
    saved = source.json()
    return saved["key"] if isinstance(saved, dict) and isinstance(saved.get("key"), dict) else saved
