"""What scripts for Leap's hybrid samplers pass to them and read from them, beside the models. Nothing connects."""

import re
import uuid
from collections.abc import Iterable
from typing import Any

import lehr

# The keywords of dwave-cloud-client's `Client`.
_CONNECTION = re.compile(
    "client|client_cert|client_cert_key|compress_qpu_problem_data|config_file|connection_close|defaults|endpoint|headers"
    "|leap_api_endpoint|leap_client_id|metadata_api_endpoint|permissive_ssl|polling_timeout|profile|proxy|region"
    r"|request_timeout|solver|token|http_retry_\w+|poll_\w+"
)
# Leap's least time limits. Scripts pass them on as their own, and expect answers that took as long.
BQM_SECONDS, CQM_SECONDS = 3.0, 5.0
# Lehr sets no limit on sizes, but scripts compare theirs with these.
_SIZES = "biases", "cases", "constraints", "linear_biases_real", "quadratic_variables", "variables"
_NO_LIMIT = 2**63 - 1


class LocalSolver:
    """Stands for a sampler's `solver` and its `client`."""

    name = id = "lehr"
    supported_problem_types = frozenset({"bqm", "cqm", "dqm"})

    def __init__(self, properties: dict[str, Any]) -> None:
        self.properties = properties

    def close(self) -> None:
        """There is no connection to close."""


def check_connection(keywords: Iterable[str]) -> None:
    if unknown := [name for name in keywords if not _CONNECTION.fullmatch(name)]:
        raise TypeError(f"LehrSampler() takes no {unknown[0]!r}; the settings of a search go to its sample methods")


def leap_properties() -> dict[str, Any]:
    return {
        "category": "hybrid",
        "version": lehr.__version__,
        "supported_problem_types": sorted(LocalSolver.supported_problem_types),
        "parameters": {"time_limit": "Seconds for the call, less compilation."},
        "minimum_time_limit": [[1, BQM_SECONDS], [_NO_LIMIT, BQM_SECONDS]],
        "minimum_time_limit_s": CQM_SECONDS,
        "maximum_time_limit_hrs": float("inf"),
        "quota_conversion_rate": 1,
        **{f"maximum_number_of_{name}": _NO_LIMIT for name in _SIZES},
    }


def leap_timing(seconds: float) -> dict[str, Any]:
    """For a sample set's `info`, in microseconds."""
    return {"run_time": round(1e6 * seconds), "charge_time": 0, "qpu_access_time": 0, "problem_id": str(uuid.uuid4())}
