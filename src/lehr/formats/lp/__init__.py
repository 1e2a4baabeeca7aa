"""LP and MPS files."""

from lehr.formats.lp.model import read_model

__all__ = ["read_model"]
