"""Prose and ciphertexts, the keys that go with them, and how a decryption is written for people."""

import dataclasses
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lehr.base.errors import InputError
from lehr.formats.source import Source

if TYPE_CHECKING:
    from lehr.ciphers.decryption import Decryption

_VERDICTS = {
    "solved": "solved",
    "doubtful": "doubtful: this reading may be wrong",
    "too short": "too short to crack: many readings fit. More text, --crib or --known would help",
    "no substitution": "not a substitution cipher, as far as can be told; check any hints, or give --language",
}
_LONGEST_SHOWN = 100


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


def read_known(assignments: Sequence[str]) -> dict[str, str]:
    known: dict[str, str] = {}
    for assignment in assignments:
        symbol, equals, letter = assignment[:-2], assignment[-2:-1], assignment[-1:]
        if not symbol or equals != "=":
            raise InputError(f"--known takes SYMBOL=LETTER, such as x=e, not {assignment!r}")
        if known.setdefault(symbol, letter) != letter:
            raise InputError(f"--known gives {symbol!r} two different letters")
    return known


def as_json(decryption: "Decryption", file: str) -> str:
    return json.dumps(
        {"file": file} | {field.name: getattr(decryption, field.name) for field in dataclasses.fields(decryption)}
    )


def summary(decryption: "Decryption") -> dict[str, Any]:
    def named(symbol: str) -> str:
        return "space" if symbol == " " else symbol

    def beginning(text: str) -> str:
        text = " ".join(text[: 2 * _LONGEST_SHOWN].split())
        return text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "…"

    kind = "homophonic" if decryption.homophonic else "simple"
    lines: dict[str, Any] = {
        "verdict": f"{_VERDICTS[decryption.verdict]} ({min(decryption.confidence, 0.99):.0%} sure)"
    }
    if not decryption.readable:
        return lines | {"guess": beginning(decryption.plaintext), "seed": decryption.seed}
    lines["cipher"] = f"{kind} substitution of {decryption.language}, spaces {decryption.spaces}"
    lines["key"] = " ".join(f"{named(symbol)}={named(letter)}" for symbol, letter in decryption.key.items())
    if decryption.unsure:
        lines["unsure"] = ", ".join(
            f"{named(symbol)}={'/'.join(map(named, chances)) or '?'}" for symbol, chances in decryption.unsure.items()
        )
        if "[" in (marked := beginning(decryption.marked)):
            lines["marked"] = marked
    shown = {beginning(decryption.plaintext)}
    for text, chance in decryption.alternatives:
        if chance >= 0.01 and beginning(text) not in shown:
            lines[f"or ({len(shown) + 1})"] = f"{beginning(text)} ({chance:.0%})"
            shown.add(beginning(text))
    return lines | {"seconds": f"{decryption.seconds:.2f}", "seed": decryption.seed}
