"""Choosing by description length among layouts that read well, and differ only in which characters are symbols.

Margins cannot settle that: each is taken on the layout's own excerpt, and the null model pays more for more symbols.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from lehr.base.errors import InputError
from lehr.ciphers.alphabet import APOSTROPHES
from lehr.ciphers.annealing import Ints
from lehr.ciphers.hypothesis import JUDGED, KeyHypothesis, TextSample, cost_of_learning, excerpt
from lehr.ciphers.layouts import PUNCTUATION, CipherLayout, toggled

# What a character in clear costs, in nats: a common mark where prose has it, another at a word's edge, and the rest.
_COMMON, _AT_EDGE, _WITHIN_WORD = 2.5, 4.5, 8.0
_FEW, _SEEN = 0.02, 4


def revised(leader: KeyHypothesis, rivals: Iterable[KeyHypothesis], generator: np.random.Generator) -> KeyHypothesis:
    """The best of the hypotheses, and then, if not only letters are symbols, of taking each mark the other way."""
    tokens = leader.layout.tokens
    rivals = [each for each in rivals if each is not leader and comparable(each, leader)]
    if tokens.coded or not (rivals or _has_marks(leader.layout)):
        return leader
    for each in rivals:
        each.adopt(leader, generator)
    passages = replace(tokens, numbers=excerpt(tokens.numbers, JUDGED, len(tokens.spellings)))

    def length(hypothesis: KeyHypothesis) -> float:
        if (best := hypothesis.best) is None:
            return np.inf
        layout = replace(hypothesis.layout, tokens=passages)
        sample = TextSample(hypothesis, layout.stream[0])
        # Only symbols that the search hardly saw are left to settle.
        space = sample.key_space(best.placement)
        climbed = sample.descended(
            best.key, best.placement, space.only(hypothesis.sample.counts[space.movable] < _SEEN)
        )
        if _ignores_case(hypothesis.layout, climbed.key):
            return np.inf
        return min(climbed.cost, sample.score(best.key, best.placement).cost) + _cost_in_clear(layout)

    least, leader = min(((length(each), each) for each in (leader, *rivals)), key=lambda pair: pair[0])
    marks = [each for each in tokens.spellings if each in PUNCTUATION] if _has_marks(leader.layout) else []
    for mark in marks:
        for layout in toggled(leader.layout, mark):
            # The hints may name the mark as a symbol.
            with suppress(InputError):
                other = KeyHypothesis(layout, leader.language, leader.hints, leader.penalty)
                other.adopt(leader, generator)
                if (cost := length(other)) < least:
                    least, leader = cost, other
    return leader


def comparable(one: KeyHypothesis, other: KeyHypothesis) -> bool:
    a, b = one.layout, other.layout
    same_cut = a.tokens is b.tokens and (a.spacing, a.breaks_words) == (b.spacing, b.breaks_words)
    return same_cut and one.language is other.language


def _ignores_case(layout: CipherLayout, key: Ints) -> bool:
    """Whether capitals, though symbols of their own, read as their small letters but for a few, such as numerals."""
    read, counts = dict(zip(layout.names, key.tolist(), strict=False)), layout.counts
    paired = np.array([name.isupper() and name.lower() in read for name in read])
    alike = np.array([read.get(name.lower()) == code for name, code in read.items()])
    return bool((paired & alike).sum() > 1 and counts[paired & ~alike].sum() < _FEW * counts.sum())


def _has_marks(layout: CipherLayout) -> bool:
    """Whether words are written with more than letters, so that what looks like punctuation may be symbols too."""
    return layout.spacing == "kept" and not all(map(str.isalpha, layout.names))


def _cost_in_clear(layout: CipherLayout) -> float:
    """What the key and plaintext leave unsaid: characters that are not symbols, and case that tells none apart."""
    spellings, numbers = layout.tokens.spellings, layout.tokens.numbers
    symbol = np.pad(layout.roles[numbers] >= 0, 1)
    at_edge = np.array([0.0 if each.isspace() else _COMMON if each in ",." else _AT_EDGE for each in spellings])
    joining = np.array([each.isspace() or each in APOSTROPHES + "-" for each in spellings])
    within = symbol[:-2] & symbol[2:] & ~joining[numbers]
    cost = float(np.where(within, _WITHIN_WORD, at_edge[numbers])[~symbol[1:-1]].sum())
    if all(name == name.lower() for name in layout.names):
        capital = np.array([each.isupper() for each in spellings], np.intp)[numbers]
        context = 2 * np.r_[0, capital[:-1]] + symbol[:-2]
        cost += cost_of_learning(capital[symbol[1:-1]], context[symbol[1:-1]], 2)
    return cost
