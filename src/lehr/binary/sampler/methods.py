"""The samplers for Ising, QUBO and Max-Cut problems, by name."""

from lehr.base.errors import InputError
from lehr.base.options import one_of
from lehr.binary.problems import BinaryProblem
from lehr.binary.sampler.chain_sampling import SpinChainSampler
from lehr.binary.sampler.draws import encode_for_sampling
from lehr.binary.sampler.exact_sampling import ExactSampler
from lehr.run.families import SampleOptions, SamplerFamily
from lehr.run.stages import Sampler

METHODS = ("auto", "exact", "gibbs", "tempering")
# "auto" enumerates every state of so many free variables, which takes about a tenth of a second.
_EXACT_BY_DEFAULT = 28


def begin_sampler(problem: BinaryProblem, options: SampleOptions) -> Sampler:
    method, chains = one_of("method", options.method, METHODS), options.chains
    encoding = encode_for_sampling(problem, options.temperature, options.clamp)
    states = None if options.start is None else encoding.states("start", options.start)
    if states is not None and len(states) not in (1, chains):
        raise InputError(f"start must be one state or one for each of the {chains} chains, not {len(states)}")
    # From here on, `start` holds states of the encoding's model.
    options = options._replace(start=states)
    if options.inherited:
        # Another version may choose otherwise, and the rest of the draws must be like the first.
        method = options.inherited["method"] if method == "auto" else method
    if method == "exact" or encoding.model.size <= (_EXACT_BY_DEFAULT if method == "auto" else 0):
        return ExactSampler(encoding, options)
    return SpinChainSampler(encoding, options)


FAMILY = SamplerFamily(begin_sampler, bytes_per_variable=1)
