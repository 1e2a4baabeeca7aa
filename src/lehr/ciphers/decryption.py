"""What `crack` returns."""

from dataclasses import dataclass
from typing import Literal

from lehr.api.result import Stop

Verdict = Literal["solved", "doubtful", "out of time", "too short", "no substitution"]


@dataclass(frozen=True, kw_only=True)
class Decryption:
    """The best reading of a ciphertext, and how far to trust it.

    Attributes:
        plaintext: The reading. Unless the text is `readable`, it is only the least bad guess.
        key: The plain character for each symbol that occurs. `decipher` and `encipher` take it.
        verdict: "solved", "doubtful", "out of time", "too short" or "no substitution".
        confidence: The estimated probability that at least 95% of the letters are right.
        unsure: For each symbol that the text does not settle, the probabilities of the characters it may be.
        marked: The plaintext with those symbols' letters in square brackets.
        alternatives: The next-best readings, or the beginnings of long ones, each with its estimated probability.
        spaces: Whether the cipher "kept", "removed" or "enciphered" them.
        homophonic: Whether several symbols stand for one letter.
        language: The name of the language.
        evaluations: How many changes of key were tried.
        seconds: The duration of the call, less compilation.
        seed: The seed given or drawn.
        stop: Why the search ended: "done", "time" or "interrupted".
    """

    plaintext: str
    key: dict[str, str]
    verdict: Verdict
    confidence: float
    unsure: dict[str, dict[str, float]]
    marked: str
    alternatives: list[tuple[str, float]]
    spaces: str
    homophonic: bool
    language: str
    evaluations: int
    seconds: float
    seed: int
    stop: Stop

    @property
    def readable(self) -> bool:
        """Whether the verdict is "solved" or "doubtful"."""
        return self.verdict in ("solved", "doubtful")

    def __repr__(self) -> str:
        shown = self.plaintext if len(self.plaintext) <= 60 else self.plaintext[:59] + "…"
        return f"Decryption({shown!r}, verdict={self.verdict!r}, confidence={self.confidence:.2f})"
