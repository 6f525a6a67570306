"""Convergence of the defaults, agreement with Stan, and how far EP is from exact."""

import warnings
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pymc as pm
from arviz_stats.base import array_stats

from bayes_svm import BayesianRegression, BayesianSVC, models, sample
from benchmarks.common import BINARY, table


def convergence(options):
    """Every parameter is checked by ArviZ, not by the fit's own screen."""

    def row(name):
        X, y = options.uci(name)
        runs = []
        for C, temperature, standardize in product((0.01, 1, 100), (None, 1), (True, False)):
            svc = BayesianSVC(
                "linear", C=C, temperature=temperature, standardize=standardize, random_state=options.seed
            )
            with warnings.catch_warnings(action="ignore"):
                posterior = svc.set_params(progress=False).fit(X, y).idata_.posterior
            x = np.concatenate([v.values.reshape(4, 1000, -1) for v in posterior.values()], axis=2)
            tail = array_stats.ess(x, 0, 1, method="tail", prob=(0.05, 0.95)).min()
            runs.append([array_stats.rhat(x, 0, 1).max(), array_stats.ess(x, 0, 1).min(), tail])
        rhat, bulk, tail = np.transpose(runs)
        return {
            "Set": name,
            "Largest R-hat": f"{rhat.max():.4f}",
            "Least bulk ESS": bulk.min(),
            "Least tail ESS": tail.min(),
        }

    return table(row(name) for name in options.sets(BINARY))[1]


def stan_references(options):
    folder = options.data / "posteriordb"
    kids, pay, blr, trees = (pd.read_csv(folder / f"{name}.csv") for name in ("kidiq", "earnings", "sblrc", "mesquite"))
    flat = {"intercept": pm.Flat, "beta": pm.Flat, "sigma": pm.HalfFlat}
    cauchy = flat | {"sigma": partial(pm.HalfCauchy, beta=2.5)}
    normal = {"beta": partial(pm.Normal, sigma=10), "sigma": partial(pm.HalfNormal, sigma=10)}
    logs = np.log(trees[["diam1", "diam2", "canopy_height", "total_height", "density"]]).assign(group=trees["group"])
    problems = {
        "kidiq-kidscore_momiq": (kids[["mom_iq"]], kids["kid_score"], cauchy),
        "kidiq-kidscore_momhsiq": (kids[["mom_hs", "mom_iq"]], kids["kid_score"], cauchy),
        "earnings-earn_height": (pay[["height"]], pay["earn"], flat),
        "earnings-logearn_height_male": (pay[["height", "male"]], np.log(pay["earn"]), flat),
        "sblrc-blr": (blr.drop(columns="y"), blr["y"], normal),
        "mesquite-logmesquite": (logs, np.log(trees["weight"]), flat),
    }
    references = pd.read_csv(folder / "reference_summary.csv").groupby("posterior")
    run = {"draws": 4000, "random_state": options.seed, "progress": False}

    def row(name, X, y, priors):
        reference, intercept = references.get_group(name), "intercept" in priors

        def gap(idata):
            parts = [
                idata.posterior[v].values.reshape(16_000, -1) for v in ("intercept", "beta", "sigma")[not intercept :]
            ]
            draws = np.hstack(parts)
            ours = [draws.mean(axis=0), draws.std(axis=0), *np.quantile(draws, [0.05, 0.95], axis=0)]
            return np.max(np.abs(ours - reference[["mean", "sd", "q05", "q95"]].T.values) / reference["sd"].values)

        model = models.regression(X, y, intercept=intercept, priors=priors)
        gaps = {method: gap(sample(model, method, **run)) for method in ("mh", "nuts")}
        return {
            "Posterior": name,
            **gaps,
            "BayesianRegression": gap(BayesianRegression(fit_intercept=intercept, **run).fit(X, y).idata_),
        }

    return table(row(name, *problem) for name, problem in list(problems.items())[: 1 if options.quick else None])[1]


def ep_error(options):
    fits = {"default": {}, "linear, C = 100, T = 1": {"kernel": "linear", "C": 100, "temperature": 1}}

    def row(name, label):
        X, y, new, _ = options.folds(name)[0]
        exact, ep = (
            BayesianSVC(**fits[label], inference=i, random_state=0, progress=False).fit(X, y) for i in ("mh", "ep")
        )
        (mean, variance), (near, spread) = (fit.posterior_.at(new).decision_moments for fit in (exact, ep))
        shift, ratio = np.abs(near - mean) / np.sqrt(variance), np.sqrt(spread / variance)
        gap = np.abs(ep.predict_proba(new) - exact.predict_proba(new)).max()
        return {
            "Fit": label,
            "Set": name,
            "Largest error in f's mean, in sds": f"{shift.max():.2f}",
            "EP's sd of f / exact": f"{ratio.min():.2f} to {ratio.max():.2f}",
            "Largest error in a probability": f"{gap:.3f}",
        }

    return table(row(name, label) for label in fits for name in options.sets(BINARY))[1]
