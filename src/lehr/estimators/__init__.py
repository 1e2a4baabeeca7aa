"""Estimators for scikit-learn, which is an extra."""

from lehr.base.errors import require

require("sklearn", "sklearn")
