"""The samplers for Ising, QUBO and Max-Cut problems, by name."""

from lehr.binary.problems import BinaryProblem
from lehr.binary.sampler.chain_sampling import ChainSampler
from lehr.binary.sampler.draws import Request, encode_for_sampling
from lehr.binary.sampler.exact_sampling import ExactSampler
from lehr.run.errors import InputError
from lehr.run.families import Order
from lehr.run.options import one_of
from lehr.run.samples import Sampler

METHODS = ("auto", "exact", "gibbs", "tempering")
BYTES_PER_VARIABLE = 1
# "auto" weighs every state of so many free variables, which takes about a tenth of a second.
_EXACT_BY_DEFAULT = 28


def begin_sampler(problem: BinaryProblem, order: Order) -> Sampler:
    method, chains = one_of("method", order.method, METHODS), order.chains
    encoding = encode_for_sampling(problem, order.temperature, order.clamp)
    states = None if order.start is None else encoding.states("start", order.start)
    if states is not None and len(states) not in (1, chains):
        raise InputError(f"start must be one state or one for each of the {chains} chains, not {len(states)}")
    request = Request(encoding, order.temperature, order.draws, chains, order.seed, order.warmup, order.thin, states)
    if method == "exact" or encoding.model.size <= (_EXACT_BY_DEFAULT if method == "auto" else 0):
        return ExactSampler(request)
    return ChainSampler(request, method)
