"""Fast stochastic search and sampling.

Public names load on first use, so that importing Lehr costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lehr.api.methods import Anneal, Descent, Genetic, MeanField, Tabu
    from lehr.api.progress import Progress
    from lehr.api.result import Result
    from lehr.api.samplers import Hmc, Langevin, Mala, Metropolis, Tempering
    from lehr.api.samples import ConvergenceWarning, Samples
    from lehr.base.errors import InputError, RunWarning
    from lehr.binary.problems import Ising, MaxCut, Qubo
    from lehr.boltzmann.chains.chain import BoltzmannChain
    from lehr.boltzmann.chains.zipper import BoltzmannZipper
    from lehr.boltzmann.hopfield import Hopfield
    from lehr.ciphers.cracking import crack
    from lehr.ciphers.decryption import Decryption
    from lehr.ciphers.keys import decipher, encipher
    from lehr.ciphers.language import Language
    from lehr.drawing.art import art
    from lehr.drawing.drawing import Drawing
    from lehr.estimators.classifier import BoltzmannClassifier as BoltzmannClassifier
    from lehr.estimators.machine import BoltzmannMachine as BoltzmannMachine
    from lehr.estimators.probit import ProbitClassifier as ProbitClassifier
    from lehr.estimators.rbm import RBM as RBM
    from lehr.estimators.selector import GeneticSelector as GeneticSelector
    from lehr.estimators.symbolic import SymbolicClassifier as SymbolicClassifier
    from lehr.estimators.symbolic import SymbolicRegressor as SymbolicRegressor
    from lehr.formats import read
    from lehr.mcmc.density import Density
    from lehr.numerics.schedules import Schedule
    from lehr.polynomial.problem import Polynomial
    from lehr.sampling import sample
    from lehr.search.genetic.asking import Evolution
    from lehr.search.problem import Move, Problem
    from lehr.search.spaces import Bits, Integers, Permutation, Reals
    from lehr.solving import solve
    from lehr.tours.problem import Tsp

# The estimators are left out, so that `import *` and `help` work without scikit-learn.
__all__ = [
    "Anneal",
    "Bits",
    "BoltzmannChain",
    "BoltzmannZipper",
    "ConvergenceWarning",
    "Decryption",
    "Density",
    "Descent",
    "Drawing",
    "Evolution",
    "Genetic",
    "Hmc",
    "Hopfield",
    "InputError",
    "Integers",
    "Ising",
    "Langevin",
    "Language",
    "Mala",
    "MaxCut",
    "MeanField",
    "Metropolis",
    "Move",
    "Permutation",
    "Polynomial",
    "Problem",
    "Progress",
    "Qubo",
    "Reals",
    "Result",
    "RunWarning",
    "Samples",
    "Schedule",
    "Tabu",
    "Tempering",
    "Tsp",
    "art",
    "crack",
    "decipher",
    "encipher",
    "read",
    "sample",
    "solve",
]

_HOMES = {
    "Anneal": "lehr.api.methods",
    "Bits": "lehr.search.spaces",
    "BoltzmannChain": "lehr.boltzmann.chains.chain",
    "BoltzmannClassifier": "lehr.estimators.classifier",
    "BoltzmannMachine": "lehr.estimators.machine",
    "BoltzmannZipper": "lehr.boltzmann.chains.zipper",
    "ConvergenceWarning": "lehr.api.samples",
    "Decryption": "lehr.ciphers.decryption",
    "Density": "lehr.mcmc.density",
    "Descent": "lehr.api.methods",
    "Drawing": "lehr.drawing.drawing",
    "Evolution": "lehr.search.genetic.asking",
    "Genetic": "lehr.api.methods",
    "GeneticSelector": "lehr.estimators.selector",
    "Hmc": "lehr.api.samplers",
    "Hopfield": "lehr.boltzmann.hopfield",
    "InputError": "lehr.base.errors",
    "Integers": "lehr.search.spaces",
    "Ising": "lehr.binary.problems",
    "Langevin": "lehr.api.samplers",
    "Language": "lehr.ciphers.language",
    "Mala": "lehr.api.samplers",
    "MaxCut": "lehr.binary.problems",
    "MeanField": "lehr.api.methods",
    "Metropolis": "lehr.api.samplers",
    "Move": "lehr.search.problem",
    "Permutation": "lehr.search.spaces",
    "Polynomial": "lehr.polynomial.problem",
    "ProbitClassifier": "lehr.estimators.probit",
    "Problem": "lehr.search.problem",
    "Progress": "lehr.api.progress",
    "Qubo": "lehr.binary.problems",
    "RBM": "lehr.estimators.rbm",
    "Reals": "lehr.search.spaces",
    "Result": "lehr.api.result",
    "RunWarning": "lehr.base.errors",
    "Samples": "lehr.api.samples",
    "Schedule": "lehr.numerics.schedules",
    "SymbolicClassifier": "lehr.estimators.symbolic",
    "SymbolicRegressor": "lehr.estimators.symbolic",
    "Tabu": "lehr.api.methods",
    "Tempering": "lehr.api.samplers",
    "Tsp": "lehr.tours.problem",
    "art": "lehr.drawing.art",
    "crack": "lehr.ciphers.cracking",
    "decipher": "lehr.ciphers.keys",
    "encipher": "lehr.ciphers.keys",
    "read": "lehr.formats",
    "sample": "lehr.sampling",
    "solve": "lehr.solving",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("lehr")
    if name == "dimod":
        return importlib.import_module("lehr.dimod")
    if name not in _HOMES:
        raise AttributeError(f"module 'lehr' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(_HOMES[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
