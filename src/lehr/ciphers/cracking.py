"""`crack`: list the guesses, hand their search to the driver, and judge and write out what it finds."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from lehr.base.errors import InputError
from lehr.base.options import one_of
from lehr.ciphers.attempt import Attempt
from lehr.ciphers.decryption import Decryption, Verdict
from lehr.ciphers.hints import Hints
from lehr.ciphers.judgement import Judgement, judge
from lehr.ciphers.language import BUILT_IN, Language, as_language
from lehr.ciphers.layouts import MAX_SYMBOLS, UNLIKELY, Layout, guesses
from lehr.ciphers.pages import Page, page_of
from lehr.ciphers.rendering import render
from lehr.ciphers.scoring import Whole
from lehr.ciphers.search import KeySearch
from lehr.ciphers.tokens import checked_text
from lehr.numerics.random import checked_seed
from lehr.run.budget import Budget, now
from lehr.run.calls import Call
from lehr.run.driver import check_reporting, run_search

# Below this many letters, trying other languages finds more false readings than true ones.
_FEWEST_FOR_ANY_LANGUAGE = 70
_SURE, _LEAST_DOUBTFUL, _WORTH_LISTING = 0.9, 0.2, 0.02
_ALTERNATIVES, _LONGEST_ALTERNATIVE = 5, 2000
# A text settles a key if it has this many letters for each nat that the key costs.
_LETTERS_PER_NAT, _FEWEST_LETTERS = 1.3, 30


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

    first = as_language("en" if language is None else language)

    # The page is read once the driver's clock runs, as it needs the language's table.
    @cache
    def page() -> Page:
        return page_of(text, first)

    def begin() -> KeySearch:
        found = _guesses(page().body, first, hints, any_language=language is None)
        return KeySearch(found, budget, seed, anneal=anneal)

    result = run_search(begin, budget, Call(seed, budget.threads), method=method, progress=progress, callback=None)
    attempt: Attempt = result.solution
    judgement, layout = judge(attempt), attempt.layout
    key, unsure = judgement.keys[0], _unsure(attempt, judgement)

    def written(key: Whole, marked: Collection[int] = (), most: int | None = None) -> str:
        same_lines = layout.spacing == "kept" and not layout.tokens.coded
        return page().around(render(attempt, key, marked, most), same_lines=same_lines)[:most]

    plaintext, characters = written(key), layout.alphabet.characters
    rivals = zip(judgement.keys[1 : 1 + _ALTERNATIVES], judgement.weights[1:].tolist(), strict=False)
    return Decryption(
        plaintext=plaintext,
        key={name: characters[code] for name, code in zip(layout.names, key, strict=False)},
        verdict=_verdict(attempt, judgement),
        confidence=min(judgement.confidence, 1.0),
        unsure={layout.names[slot]: chances for slot, chances in unsure.items()},
        marked=written(key, unsure) if unsure else plaintext,
        alternatives=[(written(other, most=_LONGEST_ALTERNATIVE), weight) for other, weight in rivals],
        spaces=layout.spacing,
        homophonic=len(set(key[: len(layout.names)])) < len(layout.names),
        language=attempt.language.name,
        evaluations=result.evaluations,
        seconds=now() - began,
        seed=seed,
        stop=result.stop,
    )


def _guesses(
    text: str, first: Language, hints: Hints, *, any_language: bool
) -> list[tuple[float, Callable[[], Attempt]]]:
    layouts = guesses(text, first.alphabet) if text.strip() else []
    if not layouts:
        raise InputError(f"the text must have from 1 to {MAX_SYMBOLS:,} different symbols")
    found = [(layout.doubt, partial(Attempt, layout, first, hints, layout.doubt)) for layout in layouts]
    if any_language and layouts[0].counts.sum() >= _FEWEST_FOR_ANY_LANGUAGE:

        def abroad(code: str, layout: Layout) -> Attempt:
            other = as_language(code)
            return Attempt(replace(layout, alphabet=other.alphabet), other, hints, UNLIKELY)

        likely = [layout for layout in layouts if layout.doubt < layouts[0].doubt + UNLIKELY]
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
    if attempt.layout.counts.sum() < max(_LETTERS_PER_NAT * attempt.sample.key_cost, _FEWEST_LETTERS):
        return "too short"
    return "doubtful" if judgement.beats_chance else "no substitution"
