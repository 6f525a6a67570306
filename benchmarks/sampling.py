"""Effective samples per second, beside the best NUTS set-ups on the same posterior."""

from functools import partial

import numpy as np
import pymc as pm
from arviz_stats.base import array_stats
from scipy.special import expit
from sklearn.preprocessing import scale

from bayes_svm import BayesianPlatt, BayesianRegression, BayesianSVC, Flip, Relabel, datasets, models, sample
from benchmarks import nuts_peers
from benchmarks.common import geometric_mean, linear_rows, table, timed
from benchmarks.nuts_peers import CHAINS, DRAWS

RUN = {"draws": DRAWS, "chains": CHAINS, "random_state": 0, "progress": False}
ADAPTATIONS = "diag", "low_rank"
DEFAULT_FIT_ROWS = 1000  # With more, NUTS takes many minutes on a large basis.


def least_ess(posterior, names):
    values = [np.asarray(posterior[name]) for name in names if name in posterior]
    flat = np.concatenate([x.reshape(*x.shape[:2], -1) for x in values], axis=-1)
    return float(array_stats.ess(flat, chain_axis=0, draw_axis=1).min())


def _ours(estimator, X, y, names):
    """The whole call, the DataTree included."""
    posterior, seconds = timed(lambda: estimator.fit(X, y).idata_.posterior, repeat_for=0.5)
    return least_ess(posterior, names) / seconds


def _rate(peer, model, names):
    posterior, seconds = peer(model)
    return least_ess(posterior, names) / seconds


def _hinge_problems(options):
    for name in options.sets(["pima", "wdbc", "sonar", "spambase", "magic"]):
        yield f"{name}, linear", {"kernel": "linear"}, *options.uci(name)
    for name in options.sets(["heart", "australian"]):
        X, y = options.uci(name)
        yield f"{name}, RBF", {"gamma": 1 / X.shape[1], "basis_size": 64}, X, y
    if not options.quick:
        yield "100,000 × 20, linear", {"kernel": "linear"}, *linear_rows(100_000, seed=options.seed)


def hinge(options):
    def row(name, settings, X, y):
        svc = BayesianSVC(C=1, temperature=1, **settings, **RUN)
        ours = _ours(svc, X, y, "wb")
        # The peers get standardised columns, or the very same basis.
        model = models.svm(scale(X), y) if svc.kernel == "linear" else svc.to_pymc()
        peers = {
            "nutpie": _rate(nuts_peers.nutpie_compiled, model, "wb"),
            "NumPyro": _rate(nuts_peers.numpyro_dense, model, "wb"),
            **{peer: rate if name.startswith("pima") else np.nan for peer, rate in plain_pymc.items()},
        }
        best = max(peers["nutpie"], peers["NumPyro"])
        return {"Problem": name, "Ours": ours, **peers, "× nutpie": ours / peers["nutpie"], "× best NUTS": ours / best}

    BayesianSVC(kernel="linear").fit(*linear_rows(100))
    # These two are slow, so they run on the smallest problem; and they fork, so they run before JAX starts.
    X, y = options.uci("pima")
    slow = {"PyMC NUTS": nuts_peers.pymc_nuts, "PyMC Metropolis": nuts_peers.pymc_metropolis}
    plain_pymc = {name: _rate(peer, models.svm(scale(X), y), "wb") for name, peer in slow.items()}
    frame, text = table(row(*problem) for problem in _hinge_problems(options))
    linear = frame[frame["Problem"].str.endswith("linear")]
    return (
        f"{text}\n\nGeometric means: {geometric_mean(frame['× best NUTS']):.0f} times the best NUTS; "
        f"{geometric_mean(linear['× nutpie']):.0f} times nutpie on the linear problems."
    )


def default_hinge_posteriors(options):
    return default_posteriors(options, "hinge")


def default_posteriors(options, loss="squared_hinge"):
    """The posteriors that `BayesianSVC()` arrives at, with the basis, C and temperature that it chose."""

    def row(name, X, y):
        svc = BayesianSVC(loss=loss, random_state=0, progress=False).fit(X, y)
        model = svc.to_pymc()
        idata, seconds = timed(sample, model, **RUN, repeat_for=0.5)
        ours = least_ess(idata.posterior, "wb") / seconds
        numpyro = partial(
            nuts_peers.numpyro_dense, C=svc.C_, temperature=svc.temperature_, power=1 if loss == "hinge" else 2
        )
        diagonal = partial(nuts_peers.nutpie_compiled, adaptation="diag")
        peers = {"nutpie, low rank": nuts_peers.nutpie_compiled, "nutpie, diagonal": diagonal, "NumPyro": numpyro}
        rates = {peer: _rate(run, model, "wb") for peer, run in peers.items()}
        problem = {"Set": name, "Rows": len(y), "Basis": svc.basis_size_}
        return problem | {"Ours": ours, **rates, "× best NUTS": ours / max(rates.values())}

    def sets():
        for name in options.sets(["sonar", "ionosphere", "wdbc", "pima", "german", "banana"]):
            yield name, *(part[:DEFAULT_FIT_ROWS] for part in options.uci(name))
        for name in options.sets(["titanic", "telco_churn", "home_equity"]):
            frame, y = (part[:DEFAULT_FIT_ROWS] for part in options.frame(name))
            yield name, frame, y

    frame, text = table(row(*data) for data in sets())
    return f"{text}\n\nGeometric mean: {geometric_mean(frame['× best NUTS']):.0f} times the best NUTS."


def _platt_problem(rng, rows, noise, sd=3):
    scores = rng.normal(0, sd, rows)
    y = datasets.corrupt_labels(rng.random(rows) < expit(scores), Relabel(0.2 if noise else 0.0), rng)
    return BayesianPlatt(noise, **RUN), scores, y, models.platt(scores, y, noise=noise)


def _beside_nutpie(estimator, X, y, model):
    names = ["intercept", "beta", "sigma", "nu", "A", "B", "noise_rate", "class_rate"]
    estimator.fit(X[:50], y[:50])
    ours = _ours(estimator, X, y, names)
    return ours, max(_rate(partial(nuts_peers.nutpie_compiled, adaptation=kind), model, names) for kind in ADAPTATIONS)


def noisy_platt(options):
    def row(name, noise):
        rng, sds = np.random.default_rng(options.seed), (3,) if options.quick else (1, 2, 3, 5, 8)
        ratios = [np.divide(*_beside_nutpie(*_platt_problem(rng, 1000, noise, sd))) for sd in sds]
        return {"Noise": name, "× nutpie": geometric_mean(ratios), "Least": min(ratios), "Most": max(ratios)}

    return table([row("`Relabel()`", Relabel()), row("`Flip()`", Flip())])[1]


def other_models(options):
    rng = np.random.default_rng(options.seed)

    def regression(rows, columns, likelihood="normal"):
        X = rng.standard_normal((rows, columns))
        y = X.sum(axis=1) + rng.standard_t(4 if likelihood == "student_t" else 1000, rows)
        name = f"Regression, {rows:,} × {columns}" + ", Student-t" * (likelihood == "student_t")
        return (
            name,
            BayesianRegression(likelihood=likelihood, **RUN),
            X,
            y,
            models.regression(X, y, likelihood=likelihood),
        )

    def platt(rows):
        return f"Platt, {rows:,} scores", *_platt_problem(rng, rows, None)

    def row(name, *problem):
        ours, peer = _beside_nutpie(*problem)
        return {"Problem": name, "Ours": ours, "nutpie": peer, "× nutpie": ours / peer}

    problems = [(regression, 50, 1), (regression, 2000, 10), (regression, 200, 50)]
    problems += [(*problem, "student_t") for problem in problems] + [(platt, 1000)]
    if not options.quick:
        problems += [(regression, 100_000, 1), (platt, 100_000)]
    return table(row(*make(*arguments)) for make, *arguments in problems)[1]


def _logistic_model(rng):
    X, y = linear_rows(500, 8, rng)
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("a", 0, 2) + pm.math.dot(X, pm.Normal("c", 0, 2, shape=8)), observed=y)
    return model


def _grouped_model(rng):
    group = rng.integers(12, size=240)
    y = rng.normal(rng.normal(3, 1, 12)[group])
    with pm.Model() as model:
        means = pm.Normal("means", pm.Normal("centre", 0, 10), pm.HalfNormal("spread", 3), shape=12)
        pm.Normal("y", means[group], pm.HalfNormal("sigma", 3), observed=y)
    return model


def _horseshoe(name, dims):
    scale = 0.1 * pm.HalfCauchy("overall", 1) * pm.HalfCauchy("local", 1, dims=dims)
    return pm.Deterministic(name, scale * pm.Normal("unit", dims=dims), dims=dims)


def _horseshoe_svm(options, name, loss):
    X, y = options.uci(name)
    return models.svm(scale(X), y, loss=loss, C=0.5, priors={"w": _horseshoe})


def _hierarchical_svm(rng, normalized):
    X, group = rng.standard_normal((1000, 10)), rng.integers(25, size=1000)
    y = rng.random(1000) < expit(X @ rng.normal(0, 0.6, 10) + rng.normal(0, 0.8, 25)[group])

    def with_groups(f):
        return f + (pm.HalfNormal("spread") * pm.Normal("unit", shape=25))[group]

    return models.svm(X, y, C=0.5, normalized=normalized, extend=with_groups)


def user_models(options):
    """Whole calls, both sides' compilation included (with warm caches)."""

    def row(name, model):
        names = [variable.name for variable in model.free_RVs]
        sample(model, **RUN | {"draws": 500})
        idata, seconds = timed(sample, model, **RUN)
        ours = least_ess(idata.posterior, names) / seconds
        set_ups = [partial(nuts_peers.nutpie_whole_call, adaptation=kind) for kind in ADAPTATIONS]
        peers = {
            "nutpie": max(_rate(set_up, model, names) for set_up in set_ups),
            "pm.Metropolis": np.nan if "w" in model.named_vars else _rate(nuts_peers.pymc_metropolis, model, names),
        }
        return {"Model": name, "Ours": ours, **peers} | {f"× {peer}": ours / rate for peer, rate in peers.items()}

    rng, wide = np.random.default_rng(options.seed), partial(pm.Normal, sigma=20)
    problems = {
        "line, 3 parameters": models.regression(*datasets.make_line(random_state=rng), priors={"beta": wide}),
        "logistic, 9 parameters": _logistic_model(rng),
        "hierarchical, 15 parameters": _grouped_model(rng),
        "horseshoe SVM, wdbc": _horseshoe_svm(options, "wdbc", "hinge"),
        "horseshoe SVM, heart, squared hinge": _horseshoe_svm(options, "heart", "squared_hinge"),
        "hierarchical SVM, 25 groups": _hierarchical_svm(rng, normalized=False),
        "the same, normalised": _hierarchical_svm(rng, normalized=True),
    }
    return table(row(*problem) for problem in problems.items())[1]
