"""`crack`: list the guesses, hand their search to the driver, and judge and write out what it finds."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from lehr.ciphers.attempt import Attempt
from lehr.ciphers.decryption import Decryption, Verdict
from lehr.ciphers.hints import Hints
from lehr.ciphers.judgement import Judgement, judge
from lehr.ciphers.language import BUILT_IN, Language, as_language
from lehr.ciphers.layouts import MAX_SYMBOLS, UNLIKELY, Layout, guesses
from lehr.ciphers.rendering import render
from lehr.ciphers.search import KeySearch
from lehr.ciphers.tokens import checked_text
from lehr.run.budget import Budget, now
from lehr.run.driver import check_reporting, run_search
from lehr.run.errors import InputError
from lehr.run.options import one_of
from lehr.run.random import checked_seed

# Below this many letters, trying other languages finds more false readings than true ones.
_FEWEST_FOR_ANY_LANGUAGE = 70
_SURE, _LEAST_DOUBTFUL, _WORTH_LISTING = 0.9, 0.2, 0.02
_ALTERNATIVES, _LONGEST_ALTERNATIVE = 5, 2000
# A text settles a key if it has this many letters for each nat that the key costs.
_LETTERS_PER_NAT = 1.3


def crack(
    text: str,
    *,
    language: str | os.PathLike[str] | Language | None = None,
    known: Mapping[str, str] | None = None,
    crib: str | Sequence[str] | None = None,
    method: str = "auto",
    seconds: float | None = None,
    seed: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Decryption:
    """Break a substitution cipher, working out what kind it is.

    Args:
        text: The ciphertext: letters, numbers or any symbols, with or without spaces.
        language: "en", "de", "fr", "es", a `Language` or the path of a saved one. By default English, and the others
            if a long text is not English.
        known: `{symbol: letter}` for any part of the key.
        crib: A word or phrase that the plaintext holds somewhere, or a list of them.
        method: "auto" or "anneal" to anneal, or "descent" to climb hills.
        seconds: How long to go on if restarts do not agree. By default under a second, or some for homophones.
        seed: Without `seconds`, a seed gives the same result whatever the threads. By default one is drawn.
        threads: How many threads to use; by default, one for each core.
        progress: Whether to draw a bar on standard error; by default, only on a terminal.

    >>> crack("Wkh vhfuhw lv exulhg xqghu wkh rog rdn.").plaintext
    'The secret is buried under the old oak.'
    """
    began, text = now(), checked_text(text)
    hints, anneal = Hints.checked(known, crib), one_of("method", method, ("auto", "anneal", "descent")) != "descent"
    budget, seed = (
        Budget.checked(seconds=seconds, steps=None, runs=None, target=None, threads=threads),
        checked_seed(seed),
    )
    check_reporting(progress, None)

    def begin() -> KeySearch:
        return KeySearch(_guesses(text, language, hints), budget, seed, anneal=anneal)

    result = run_search(begin, budget, method=method, seed=seed, progress=progress, callback=None)
    attempt: Attempt = result.solution
    judgement, layout = judge(attempt), attempt.layout
    key, unsure = judgement.keys[0], _unsure(attempt, judgement)
    plaintext, characters = render(attempt, key), layout.alphabet.characters
    rivals = zip(judgement.keys[1 : 1 + _ALTERNATIVES], judgement.weights[1:].tolist(), strict=False)
    return Decryption(
        plaintext=plaintext,
        key={name: characters[code] for name, code in zip(layout.names, key, strict=False)},
        verdict=_verdict(attempt, judgement),
        confidence=min(judgement.confidence, 1.0),
        unsure={layout.names[slot]: chances for slot, chances in unsure.items()},
        marked=render(attempt, key, unsure) if unsure else plaintext,
        alternatives=[(render(attempt, other, most=_LONGEST_ALTERNATIVE), weight) for other, weight in rivals],
        spaces=layout.spacing,
        homophonic=len(set(key[: len(layout.names)])) < len(layout.names),
        language=attempt.language.name,
        evaluations=result.evaluations,
        seconds=now() - began,
        seed=seed,
        stop=result.stop,
    )


def _guesses(text: str, language: object, hints: Hints) -> list[tuple[float, Callable[[], Attempt]]]:
    first = as_language(language or "en")
    layouts = guesses(text, first.alphabet) if text.strip() else []
    if not layouts:
        raise InputError(f"the text must have from 1 to {MAX_SYMBOLS:,} different symbols")
    found = [(layout.doubt, partial(Attempt, layout, first, hints, layout.doubt)) for layout in layouts]
    if language is None and layouts[0].counts.sum() >= _FEWEST_FOR_ANY_LANGUAGE:

        def abroad(code: str, layout: Layout) -> Attempt:
            other = as_language(code)
            return Attempt(replace(layout, alphabet=other.alphabet), other, hints, UNLIKELY)

        likely = [layout for layout in layouts if layout.doubt == layouts[0].doubt]
        found += [(UNLIKELY, partial(abroad, code, layout)) for code in list(BUILT_IN)[1:] for layout in likely]
    return sorted(found, key=lambda guess: guess[0])


def _unsure(attempt: Attempt, judgement: Judgement) -> dict[int, dict[str, float]]:
    characters, unsure = attempt.layout.alphabet.characters, {}
    for slot in range(len(attempt.layout.names)):
        chances = np.bincount(judgement.keys[:, slot], judgement.weights)
        if chances[judgement.keys[0, slot]] < _SURE and slot not in attempt.known:
            likeliest = np.argsort(-chances, kind="stable").tolist()
            unsure[slot] = {
                characters[code]: float(chances[code]) for code in likeliest if chances[code] >= _WORTH_LISTING
            }
    return unsure


def _verdict(attempt: Attempt, judgement: Judgement) -> Verdict:
    if judgement.confidence >= _LEAST_DOUBTFUL:
        return "solved" if judgement.confidence >= _SURE else "doubtful"
    if attempt.layout.counts.sum() < _LETTERS_PER_NAT * attempt.sample.key_cost or attempt.layout.counts.sum() < 30:
        return "too short"
    return "doubtful" if judgement.beats_chance else "no substitution"
