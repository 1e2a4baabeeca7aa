"""Estimators for scikit-learn, which is an extra."""

from lehr.run.errors import require

require("sklearn", "sklearn")
