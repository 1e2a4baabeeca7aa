"""Feature selection: subsets a second beside sklearn-genetic-opt, finding the enumerated best, and large tables."""

import random

import numpy as np

import lehr
from benchmarks.harness import benchmark, figure, spread, timed


@benchmark(cores=1, peers=("sklearn-genetic-opt", "scikit-learn"))
def selection_speed(settings):
    """Distinct subsets scored a second on sonar, over a whole fit, with the same five folds."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.tree import DecisionTreeClassifier

    table = np.genfromtxt(settings.data / "tables/sonar.csv", delimiter=",", skip_header=1, dtype=str)
    X, y = table[:, :-1].astype(float), np.unique(table[:, -1], return_inverse=True)[1]
    for estimator in KNeighborsClassifier(5), LogisticRegression(), DecisionTreeClassifier(random_state=0):
        runs = []
        for seed in settings.seeds:
            cv = StratifiedKFold(5, shuffle=True, random_state=seed)
            (subsets, score), seconds = timed(_peer, estimator, X, y, cv, seed)
            options = {"cv": cv, "penalty": 0, "assess": False, "seconds": seconds, "random_state": seed, "n_jobs": 1}
            ours, took = timed(lehr.GeneticSelector(estimator, **options).fit, X, y)
            runs.append((ours.selection_.evaluations / took, subsets / seconds, ours.search_score_, score))
        rates, peers, scores, peer_scores = np.array(runs).T
        yield {
            "estimator": type(estimator).__name__,
            "Lehr": spread(rates),
            "sklearn-genetic-opt": spread(peers),
            "ratio": f"{figure(rates.mean() / peers.mean())}×",
            "best score in equal time": f"{figure(scores.mean())} against {figure(peer_scores.mean())}",
        }


def _peer(estimator, X, y, cv, seed):
    from sklearn_genetic import GAFeatureSelectionCV

    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002 - The peer draws from the global state.
    search = GAFeatureSelectionCV(
        estimator, cv=cv, scoring="accuracy", population_size=20, generations=2, verbose=False, refit=False
    ).fit(X, y)
    records = search.logbook.chapters["parameters"]
    return len({tuple(record["features"]) for record in records}), max(record["score"] for record in records)


@benchmark(cores=1)
def selection_optimum(settings):
    """Four informative features, four noisy copies and eight of noise: how often the best of 65,535 is found."""
    from sklearn.neighbors import NearestCentroid

    masks, split = np.arange(1, 2**16)[:, None] >> np.arange(16) & 1, [(np.arange(100), np.arange(100, 300))]
    for table in range(8, 14):
        generator = np.random.default_rng(table)
        (A, a), (B, b) = _sixteen(50, generator), _sixteen(100, generator)
        leads = (B - A[a == 0].mean(axis=0)) ** 2 - (B - A[a == 1].mean(axis=0)) ** 2
        best = (((masks @ leads.T > 0) == b).mean(axis=1) - 0.005 * masks.sum(axis=1)).max()
        runs = []
        for seed in range(10 * len(settings.seeds)):
            selector = lehr.GeneticSelector(NearestCentroid(), cv=split, penalty=0.005, assess=False, random_state=seed)
            found = selector.fit(np.vstack([A, B]), np.r_[a, b]).selection_
            runs.append((found.trace[-1][1] > best - 1e-9, found.evaluations, found.seconds))
        hits, subsets, seconds = np.array(runs).T
        yield {
            "table": table,
            "best": figure(best),
            "found": f"{hits.sum():.0f} of {len(hits)}",
            "subsets": figure(subsets.mean()),
            "seconds": figure(np.median(seconds)),
        }


def _sixteen(each, generator):
    y = np.arange(2 * each) // each
    signal = generator.normal(size=(2 * each, 4)) + 1.2 * (y[:, None] - 0.5)
    return np.hstack([signal, signal + generator.normal(size=signal.shape), generator.normal(size=(2 * each, 8))]), y


@benchmark(cores=1)
def selection_scale(settings):
    """Default fits where five columns matter, the last two only through their product if the outcome is bent."""
    for rows, columns, kind in (
        (100_000, 50, "numbers"),
        (100_000, 50, "bent classes"),
        (500, 2000, "classes"),
        (10_000, 2000, "numbers"),
    ):
        runs = []
        for seed in settings.seeds:
            generator = np.random.default_rng(seed)
            X, useful = generator.normal(size=(rows, columns)), generator.permutation(columns)[:5]
            last = 3 * X[:, useful[3:]].prod(axis=1) if "bent" in kind else X[:, useful[3:]].sum(axis=1)
            y = X[:, useful[:3]].sum(axis=1) + last + generator.normal(size=rows) / 2
            fit, seconds = timed(lehr.GeneticSelector(random_state=seed).fit, X, y > 0 if "classes" in kind else y)
            right = fit.support_[useful].sum()
            runs.append((seconds, right, fit.support_.sum() - right, fit.score_, fit.all_features_score_))
        headings = "seconds", "of the five", "others", "score", "with all features"
        means = map(figure, np.mean(runs, axis=0))
        yield {"table": f"{rows:,} × {columns:,}, {kind}"} | dict(zip(headings, means, strict=True))
