"""The classifiers that ours is measured against, each tuned by log loss and run on both cores."""

from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from joblib import Parallel, delayed
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp, softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold, StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC, LinearSVC
from threadpoolctl import threadpool_limits

C_GRID, GAMMA_GRID = (0.1, 1, 10, 100), (0.03, 0.1, 0.3, 1, 3)  # gamma is over the number of columns.


def grid_search(losses, *axes):
    """The best cell of a geometric grid. An axis whose best value is at an end is first extended past it.

    `losses` takes a list of cells, so that it can try them in parallel.
    """

    def extended(axis, best):
        below, above = axis[0] ** 2 / axis[1], axis[-1] ** 2 / axis[-2]
        return [below] * (best == axis[0]) + list(axis) + [above] * (best == axis[-1])

    cells = list(product(*axes))
    tried = dict(zip(cells, losses(cells), strict=True))
    best = min(tried, key=tried.get)
    cells = [cell for cell in product(*map(extended, axes, best, strict=True)) if cell not in tried]
    tried |= zip(cells, losses(cells), strict=True)
    return min(tried, key=tried.get)


class Platt:
    """A sigmoid on one margin."""

    def fit(self, margins, y):
        self.model = make_pipeline(StandardScaler(), LogisticRegression(alpha=0.01)).fit(margins.reshape(-1, 1), y)
        self.loss = log_loss(y, self.predict_proba(margins))
        return self

    def predict_proba(self, margins):
        return self.model.predict_proba(margins.reshape(-1, 1))


class Coupling:
    """Pairwise margins as log odds with one slope: P(k) ∝ 1 / (1 + Σⱼ exp(−slope·marginₖⱼ))."""

    def fit(self, margins, y):
        self.classes, unit = y.max() + 1, margins.std() or 1.0

        def loss(log_slope):
            self.slope = np.exp(log_slope) / unit
            return log_loss(y, self.predict_proba(margins))

        self.loss = loss(minimize_scalar(loss, bounds=(-3, 5), options={"xatol": 0.02}).x)
        return self

    def predict_proba(self, margins):
        odds = np.zeros((len(margins), self.classes, self.classes))
        first, second = np.transpose(list(combinations(range(self.classes), 2)))
        odds[:, first, second], odds[:, second, first] = self.slope * margins, -self.slope * margins
        return softmax(-logsumexp(-odds, axis=2), axis=1)


class Softmax(Coupling):
    """One-against-the-rest margins as logits with one slope."""

    def predict_proba(self, margins):
        return softmax(self.slope * margins, axis=1)


@dataclass
class Blend:
    """A multinomial logistic model on the margins, mixed with a `simple` reading of them in the best proportion."""

    splits: list
    simple: Coupling

    def fit(self, margins, y):
        alphas = np.geomspace(1e-2, 1e3, 6)
        search = LogisticRegressionCV(alphas=alphas, scoring="neg_log_loss", cv=self.splits[:3], max_iter=1000)
        scaler = StandardScaler().fit(margins)
        scaled = scaler.transform(margins)
        logistic = LogisticRegression(alpha=float(np.ravel(search.fit(scaled, y).alpha_)[0]), max_iter=1000)
        held_out = cross_val_predict(logistic, scaled, y, cv=self.splits, method="predict_proba")
        self.parts = make_pipeline(scaler, logistic.fit(scaled, y)), self.simple.fit(margins, y)
        coupled = self.parts[1].predict_proba(margins)
        self.share = min(np.linspace(0, 1, 11), key=lambda s: log_loss(y, s * held_out + (1 - s) * coupled))
        return self

    def predict_proba(self, margins):
        logistic, coupled = (part.predict_proba(margins) for part in self.parts)
        return self.share * logistic + (1 - self.share) * coupled


@dataclass
class FoldEnsemble:
    """The folds' SVMs, averaged. Unlike one refitted to all the rows, their margins are those that were calibrated."""

    scaler: StandardScaler
    svms: list
    calibrator: Platt | Blend

    def predict_proba(self, X):
        Z = self.scaler.transform(X)
        return np.mean([self.calibrator.predict_proba(svm.decision_function(Z)) for svm in self.svms], axis=0)


def _folds(y, groups):
    kind = StratifiedKFold if groups is None else StratifiedGroupKFold
    return list(kind(min(5, np.bincount(y).min()), shuffle=True, random_state=0).split(y, y, groups))


def _tuned(make, axes, scaler, X, y, groups=None, pairwise=True):
    """Choose `make(*cell)` by the log loss of its calibrated out-of-fold margins, which then calibrate it."""
    Z, binary, splits, fitted = scaler.fit_transform(X), y.max() == 1, _folds(y, groups), {}
    simple = Coupling if pairwise else Softmax

    def judge(cell):
        svms = [make(*cell).fit(Z[train], y[train]) for train, _ in splits]
        parts = [svm.decision_function(Z[test]) for svm, (_, test) in zip(svms, splits, strict=True)]
        margins = np.concatenate(parts)[np.argsort(np.concatenate([test for _, test in splits]))]
        return svms, margins, (Platt() if binary else simple()).fit(margins, y).loss

    def losses(cells):
        fitted.update(zip(cells, Parallel(-1)(map(delayed(judge), cells)), strict=True))
        return [fitted[cell][-1] for cell in cells]

    svms, margins, _ = fitted[grid_search(losses, *axes)]
    with threadpool_limits(1):  # These fits are small, and slower on two threads.
        return FoldEnsemble(scaler, svms, (Platt() if binary else Blend(splits, simple())).fit(margins, y))


def tuned_svc(X, y, groups=None):
    """For classes numbered from 0. Each of the `groups` stays within one fold."""

    def make(C, gamma):
        return SVC(C=C, gamma=gamma / X.shape[1], decision_function_shape="ovo")

    return _tuned(make, (C_GRID, GAMMA_GRID), StandardScaler(), X, y, groups)


def tuned_linear_svc(X, y, standardize=True):
    """For classes numbered from 0. Unscaled columns are taken to be words, which need a larger C."""
    scaler = StandardScaler(with_mean=standardize, with_std=standardize)
    grid = (0.001, 0.01, 0.1, 1, 10) if standardize else (0.1, 0.3, 1, 3, 10)
    return _tuned(lambda C: LinearSVC(C=C), [grid], scaler, X, y, pairwise=False)


def tuned_logistic(X, y, lasso):
    """Ridge or lasso logistic regression on standardised columns, tuned by log loss."""
    options = {"l1_ratio": float(lasso), "max_iter": 2000, "random_state": 0}
    if lasso:  # liblinear is far the quickest, but takes two classes, and penalises the intercept unless it is scaled.
        options |= {"solver": "liblinear", "intercept_scaling": 20} if y.max() == 1 else {"solver": "saga", "tol": 1e-3}
    grid = {"alpha": np.geomspace(1e-3, 10, 9) if lasso else np.geomspace(1e-2, 1e4, 13)}
    search = GridSearchCV(LogisticRegression(**options), grid, scoring="neg_log_loss", cv=_folds(y, None), n_jobs=-1)
    return make_pipeline(StandardScaler(), search).fit(X, y)


def untuned_svc(X, y):
    return make_pipeline(StandardScaler(), CalibratedClassifierCV(SVC(), ensemble=False, n_jobs=-1)).fit(X, y)


def tuned_nystroem(X, y):
    """Logistic regression on a Nyström basis in single precision, tuned on 20,000 rows against 10,000 more."""
    single = FunctionTransformer(lambda X: X.astype(np.float32))
    train, test = np.split(np.arange(min(len(y), 30_000)), [min(len(y), 30_000) * 2 // 3])

    def make(size, gamma, alpha):
        basis = Nystroem(gamma=gamma / X.shape[1], n_components=size, random_state=0)
        return make_pipeline(StandardScaler(), single, basis, LogisticRegression(alpha=alpha, max_iter=1000))

    def loss(*settings):
        return log_loss(y[test], make(*settings).fit(X[train], y[train]).predict_proba(X[test]))

    best = grid_search(lambda cells: [loss(256, *cell) for cell in cells], GAMMA_GRID[1:], (0.001, 0.01, 0.1, 1))
    return make(min((256, 1024), key=lambda size: loss(size, *best)), *best).fit(X, y)


def catboost(X, y):
    """Its defaults. A frame's text columns are its categories, and must have no empty cells."""
    from catboost import CatBoostClassifier

    text = list(X.select_dtypes(exclude="number")) if hasattr(X, "columns") else None
    return CatBoostClassifier(cat_features=text, verbose=False, allow_writing_files=False).fit(X, y)
