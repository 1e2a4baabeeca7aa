"""A choice of features for people and programs."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lehr.formats.tables.examples import Examples

if TYPE_CHECKING:
    from lehr.selection.choosing import Selection


def without_groups(examples: Examples, groups: str | None) -> tuple[Examples, NDArray[np.intp] | None]:
    """The examples less the column of groups, and each row's group as a number."""
    if groups is None:
        return examples, None
    table, names, columns = examples.table, list(examples.names), list(examples.columns)
    if (name := table.names[table.index(groups)]) not in names:
        raise table.source.error(f"column {name!r} gives the groups, so it can be neither predicted nor ignored")
    codes = np.unique(columns.pop(names.index(name)), return_inverse=True)[1]
    names.remove(name)
    return examples._replace(names=names, columns=columns), codes


def fields(found: "Selection") -> dict[str, Any]:
    scores = {name: score if math.isfinite(score) else None for name, score in found.scores.items()}
    stability = dict(zip(found.features, found.stability[found.support].tolist(), strict=True))
    rest = "search_score", "nested", "model", "scoring", "evaluations", "seconds", "seed", "stop"
    return {"features": found.features, "stability": stability} | scores | {name: getattr(found, name) for name in rest}


def lines(found: "Selection") -> dict[str, str]:
    shown = {
        "model": f"{found.model}, by {found.scoring.replace('_', ' ')}",
        "chosen": f"{found.support.sum():,} of {len(found.names):,}: {', '.join(found.features)}",
        "score": "not measured on unseen rows",
    }
    if found.unseen:
        scores = found.scores
        score, every, gain = (
            f"{scores[name]:#.4g} ± {scores[f'{name}_error']:.2g}" for name in ("score", "all_features_score", "gain")
        )
        shown["score"] = f"{score} on rows that the search never saw"
        shown["all"] = f"{every} with every feature, so the gain is {gain}"
    own = f"its own score, which flatters, is {found.search_score:#.4g}"
    return shown | {"search": f"{found.evaluations:,} subsets in {found.seconds:.2f} s; {own}"}
