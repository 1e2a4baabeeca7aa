"""`crack`: list the hypotheses, hand their search to the driver, and weigh and write out what it finds."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from lehr.base.errors import InputError
from lehr.base.options import one_of
from lehr.ciphers.annealing import Ints
from lehr.ciphers.confidence import KeyPosterior, key_posterior
from lehr.ciphers.decryption import Decryption, Verdict
from lehr.ciphers.hints import Hints
from lehr.ciphers.hypothesis import KeyHypothesis
from lehr.ciphers.language import BUILT_IN, Language, as_language
from lehr.ciphers.layouts import LINE_BREAKS, MAX_SYMBOLS, UNLIKELY, CipherLayout, likely_layouts
from lehr.ciphers.lexicon import LONGEST_WORD, mark_words, new_lattice
from lehr.ciphers.ngrams import costs_along
from lehr.ciphers.pages import CipherPage, page_of
from lehr.ciphers.search import KeySearch, PendingHypothesis
from lehr.ciphers.tokens import checked_text
from lehr.numerics.random import checked_seed
from lehr.run.budget import Budget, now
from lehr.run.calls import Call
from lehr.run.driver import check_reporting, run_search

# Below this many letters, trying other languages finds more false readings than true ones.
_MIN_FOR_ANY_LANGUAGE = 70
_SURE, _MIN_DOUBTFUL, _WORTH_LISTING = 0.9, 0.2, 0.02
_ALTERNATIVES, _LONGEST_ALTERNATIVE = 5, 2000
# A text settles a key if it has this many letters for each nat that the key costs.
_LETTERS_PER_NAT, _MIN_LETTERS = 1.3, 30
# No time would be enough for a text with fewer letters than this for each symbol.
_MIN_USES = 1.5
# The most confidence in a reading that the search had no time to find again.
_UNCONFIRMED = 0.8

_BLOCK = 20_000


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
            if a text of 70 letters or more is not English.
        known: `{symbol: letter}` for any part of the key.
        crib: A word or phrase that the plaintext holds somewhere, or a list of them.
        method: "auto" or "anneal" to anneal, or "descent" to climb hills.
        seconds: How long to go on if restarts do not agree. By default under 1 s; up to about 4 s from 150 letters,
            and 15 s of one core for homophones.
        seed: Without `seconds`, a seed gives the same result whatever the threads. By default one is drawn.
        threads: How many threads to use; by default, one for each core.
        progress: Whether to draw a bar on standard error; by default, only on a terminal.

    Returns:
        The best reading, with its key and how far to trust it.

    >>> crack("Wkh vhfuhw lv exulhg xqghu wkh rog rdn.").plaintext
    'The secret is buried under the old oak.'
    """
    began, text = now(), checked_text(text)
    hints = Hints.checked(known, crib)
    anneal = one_of("method", method, ("auto", "anneal", "descent")) != "descent"
    budget = Budget.checked(seconds=seconds, steps=None, runs=None, target=None, threads=threads)
    seed = checked_seed(seed)
    check_reporting(progress, None)

    first = as_language("en" if language is None else language)

    # The page is read once the driver's clock runs, as it needs the language's table.
    @cache
    def page() -> CipherPage:
        return page_of(text, first)

    @cache
    def begin() -> KeySearch:
        found = _hypotheses(page().body, first, hints, any_language=language is None)
        return KeySearch(found, budget, seed, anneal=anneal)

    result = run_search(begin, budget, Call(seed, budget.threads), method=method, progress=progress, callback=None)
    hypothesis: KeyHypothesis = result.solution
    posterior, layout, search = key_posterior(hypothesis), hypothesis.layout, begin()
    if not search.confirmed():
        posterior = posterior._replace(confidence=min(posterior.confidence, _UNCONFIRMED))
    key, unsure = posterior.keys[0], _unsure(hypothesis, posterior)

    def written(key: Ints, marked: Collection[int] = (), most: int | None = None) -> str:
        same_lines = layout.spacing == "kept" and not layout.tokens.coded
        return page().around(_render(hypothesis, key, marked, most), same_lines=same_lines)[:most]

    plaintext, characters = written(key), layout.alphabet.characters
    rivals = zip(posterior.keys[1 : 1 + _ALTERNATIVES], posterior.weights[1:].tolist(), strict=False)
    return Decryption(
        plaintext=plaintext,
        key={name: characters[code] for name, code in zip(layout.names, key, strict=False)},
        verdict=_verdict(posterior, search),
        confidence=min(posterior.confidence, 1.0),
        unsure={layout.names[slot]: probabilities for slot, probabilities in unsure.items()},
        marked=written(key, unsure) if unsure else plaintext,
        alternatives=[(written(other, most=_LONGEST_ALTERNATIVE), weight) for other, weight in rivals],
        spaces=layout.spacing,
        homophonic=len(set(key[: len(layout.names)])) < len(layout.names),
        language=hypothesis.language.name,
        evaluations=result.evaluations,
        seconds=now() - began,
        seed=seed,
        stop=result.stop,
    )


def _hypotheses(text: str, first: Language, hints: Hints, *, any_language: bool) -> list[PendingHypothesis]:
    layouts = likely_layouts(text, first.alphabet) if text.strip() else []
    if not layouts:
        raise InputError(f"the text must have from 1 to {MAX_SYMBOLS:,} different symbols")
    found = [(layout.penalty, partial(KeyHypothesis, layout, first, hints, layout.penalty)) for layout in layouts]
    if any_language and layouts[0].counts.sum() >= _MIN_FOR_ANY_LANGUAGE:

        def in_language(code: str, layout: CipherLayout) -> KeyHypothesis:
            other = as_language(code)
            return KeyHypothesis(replace(layout, alphabet=other.alphabet), other, hints, UNLIKELY)

        likely = [layout for layout in layouts if layout.penalty < layouts[0].penalty + UNLIKELY]
        found += [(UNLIKELY, partial(in_language, code, layout)) for code in list(BUILT_IN)[1:] for layout in likely]
    return sorted(found, key=lambda pending: pending[0])


def _unsure(hypothesis: KeyHypothesis, posterior: KeyPosterior) -> dict[int, dict[str, float]]:
    characters, unsure = hypothesis.layout.alphabet.characters, {}
    for slot in range(len(hypothesis.layout.names)):
        probabilities = np.bincount(posterior.keys[:, slot], posterior.weights)
        if probabilities[posterior.keys[0, slot]] < _SURE and slot not in hypothesis.known:
            ranked = np.argsort(-probabilities, kind="stable")
            listed = ranked[probabilities[ranked] >= _WORTH_LISTING].tolist()
            unsure[slot] = {characters[code]: float(probabilities[code]) for code in listed}
    return unsure


def _verdict(posterior: KeyPosterior, search: KeySearch) -> Verdict:
    if posterior.confidence >= _MIN_DOUBTFUL:
        return "solved" if posterior.confidence >= _SURE else "doubtful"
    # Nothing reads well, so the layout that happens to lead says less about the text than the likeliest one.
    likeliest = search.likeliest
    letters = likeliest.layout.counts.sum()
    if not search.exhausted() and letters >= max(_MIN_USES * len(likeliest.layout.names), _MIN_LETTERS):
        return "out of time"
    if letters < max(_LETTERS_PER_NAT * likeliest.sample.key_cost, _MIN_LETTERS):
        return "too short"
    return "doubtful" if posterior.beats_null else "no substitution"


def _render(hypothesis: KeyHypothesis, key: Ints, marked: Collection[int] = (), most: int | None = None) -> str:
    """The plaintext, with the ciphertext's case, spacing and punctuation, or with its spaces put back.

    Symbols that are `marked` go in square brackets. With `most`, only so many tokens are written.
    """
    layout, characters = hypothesis.layout, hypothesis.layout.alphabet.characters
    tokens, roles = layout.tokens, layout.roles.tolist()
    symbols = [spelling for spelling, role in zip(tokens.spellings, roles, strict=True) if role >= 0]
    all_capitals = any(map(str.isupper, symbols)) and not any(map(str.islower, symbols))
    # Where case tells symbols apart, it says nothing about the plaintext.
    keeps_case = not tokens.coded and all(name == name.lower() for name in layout.names)
    spellings = []
    for spelling, role in zip(tokens.spellings, roles, strict=True):
        if role >= 0:
            letter = characters[key[role]]
            letter = letter.upper()[0] if all_capitals or (keeps_case and spelling.isupper()) else letter
            spellings.append(f"[{letter}]" if role in marked else letter)
        else:
            as_it_is = layout.spacing == "kept" or (layout.breaks_words and spelling in LINE_BREAKS)
            spellings.append(spelling if as_it_is else spelling.strip())
    pieces = np.array(spellings, object)[tokens.numbers[:most]]
    if layout.spacing == "removed":
        stream, places = layout.stream
        count = np.searchsorted(places, len(pieces))
        beginnings = places[_word_beginnings(hypothesis, key[stream[:count]].astype(np.uint8))[1:]]
        pieces[beginnings] = " " + pieces[beginnings]
    text = "".join(pieces.tolist())
    return text.rstrip() if tokens.coded else text


def _word_beginnings(hypothesis: KeyHypothesis, plain: NDArray[np.uint8]) -> NDArray[np.intp]:
    language, begins, first = hypothesis.language, np.zeros(len(plain), bool), 0
    lattice = new_lattice(min(len(plain), _BLOCK))
    while True:
        block, marks = plain[first : first + _BLOCK], begins[first : first + _BLOCK]
        costs = costs_along(language.table(spaced=False), len(language.alphabet), block)
        mark_words(language.lexicon, lattice, block, costs, marks)
        if first + _BLOCK >= len(plain):
            return np.flatnonzero(begins)
        # The next block begins at a word that the cut was too far off to disturb.
        resume = int(np.flatnonzero(marks[: -2 * LONGEST_WORD])[-1]) or _BLOCK
        marks[resume:] = False
        first += resume
