"""One restart: from a random key under the character model, and then briefly under the word model too."""

import math

import numpy as np
from numpy.typing import NDArray

from lehr.ciphers.annealing import walk
from lehr.ciphers.hypothesis import WORD_WEIGHT, KeyHypothesis, ScoredKey
from lehr.ciphers.ngrams import UNITS
from lehr.ciphers.scoring import Ints, new_state
from lehr.numerics.acceptance import variates
from lehr.numerics.random import new_rng_state

RUNGS = 16
# A change touches more of a longer text, so temperatures, in nats, grow with the uses of a symbol.
_SWAP_TEMPERATURE, _HOMOPHONE_TEMPERATURE = (1.35, 0.44), (1.3, 0.22)
_COOLING, _SPREAD = 0.6, 0.12
_MIN_SWAPS, _MAX_SWAPS, _SWAPS_TIMES_LETTERS, _MOVES_PER_HOMOPHONE = 9000, 30_000, 1.6e6, 10_000
_DESCENT_SHARE = 0.25
_POLISHING, _POLISHING_MOVES_PER_SYMBOL = np.geomspace(1.6, 0.5, 4) * UNITS, 25
# Limits that keep a step short with hundreds of symbols, as each polishing move reads the whole sample.
_MAX_MOVES, _MAX_POLISHING_TIMES_LETTERS = 6_000_000, 2_000_000
# Words cannot save a key whose characters cost this much more than the best one's.
_HOPELESS = 14 * UNITS
_MOVE_SECONDS, _MOVE_SECONDS_PER_USE, _WORD_SECONDS_PER_LETTER = 4e-8, 2.5e-8, 1.5e-8


class KeyRestartTask:
    """A task with a step for each rung, and a last one for the words. It climbs a hill if it does not `anneal`.

    With a `start` it goes down the ladder under the words too, as characters alone would lead back to that key.
    """

    def __init__(
        self,
        hypothesis: KeyHypothesis,
        placement: int,
        generator: np.random.Generator,
        *,
        anneal: bool,
        effort: float = 1.0,
        start: Ints | None = None,
    ) -> None:
        sample, homophonic = hypothesis.sample, hypothesis.layout.homophonic
        self.hypothesis, self._placement, self._key_space = hypothesis, placement, sample.key_space(placement)
        self._rng_state = new_rng_state(generator)
        self.independent = start is None
        self._best = hypothesis.random_key(placement, generator) if start is None else start.copy()
        self._state, self._least = new_state(sample.text, self._best), math.inf
        uses, used = sample.letters / np.count_nonzero(sample.counts), self._key_space.used
        base, growth = _HOMOPHONE_TEMPERATURE if homophonic else _SWAP_TEMPERATURE
        temperature = anneal * UNITS * (base + growth * uses) * math.exp(generator.normal(0, _SPREAD))
        self._ladder = temperature * _COOLING ** np.linspace(0, 1, RUNGS)
        swaps = min(max(_SWAPS_TIMES_LETTERS / sample.letters, _MIN_SWAPS), _MAX_SWAPS, 100 * used**2)
        moves = (_MOVES_PER_HOMOPHONE * used if homophonic else swaps) * (effort if anneal else _DESCENT_SHARE)
        self._polishing = anneal * _POLISHING
        self._polishing_moves = min(_POLISHING_MOVES_PER_SYMBOL * used, _MAX_POLISHING_TIMES_LETTERS // sample.letters)
        self._rung_moves = int(min(moves, _MAX_MOVES) / RUNGS) if self.independent else self._polishing_moves
        self._polishing_threshold = hypothesis.best_ngram_cost + _HOPELESS if self.independent else math.inf
        move = _MOVE_SECONDS + _MOVE_SECONDS_PER_USE * uses / (1 + homophonic)
        wording = self._polishing_moves * (move + _WORD_SECONDS_PER_LETTER * min(sample.letters, 100))
        self.step_seconds = 2e-5 + (self._rung_moves * move + wording / 8 if self.independent else 2 * wording)
        self.moves, self.ngram_cost = 0, math.inf
        self.scored: ScoredKey | None = None

    def advance(self, first: int, last: int, total: int) -> None:
        if first < RUNGS:
            self._walk(self._ladder[first:last], self._rung_moves, 0.0 if self.independent else WORD_WEIGHT)
        if last == total:
            self.finish()

    def finish(self) -> ScoredKey:
        if not self.scored:
            self.ngram_cost = self._least if self.independent else math.inf
            moves = self._polishing_moves if self._least <= self._polishing_threshold else 0
            self._state.key[:], self._least = self._best, math.inf
            self._walk(self._polishing, moves, WORD_WEIGHT)
            self.scored = self.hypothesis.sample.scored(self._least, self._placement, self._best)
        return self.scored

    def _walk(self, ladder: NDArray[np.float64], moves: int, weight: float) -> None:
        text, lexicon = self.hypothesis.sample.text, self.hypothesis.sample.lexicon
        state, space, noise = self._state, self._key_space, variates("metropolis")
        self._least = walk(
            text, lexicon, state, space, self._best, self._rng_state, noise, ladder, moves, weight, self._least
        )
        self.moves += moves * len(ladder)
