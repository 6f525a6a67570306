"""The scikit-learn classifiers that ours is measured against, each on both cores."""

from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC


def calibrated_svc(X, y, **settings):
    calibrated = CalibratedClassifierCV(SVC(**settings), ensemble=False, n_jobs=-1)
    return make_pipeline(StandardScaler(), calibrated).fit(X, y)


def grid_searched_svc(X, y):
    grid = {"C": [0.1, 1, 10, 100], "gamma": [g / X.shape[1] for g in (0.03, 0.1, 0.3, 1, 3)]}
    search = GridSearchCV(SVC(), grid, cv=5, n_jobs=-1, refit=False)
    return calibrated_svc(X, y, **search.fit(StandardScaler().fit_transform(X), y).best_params_)


def grid_searched_linear_svc(X, y, standardize=True):
    scaler = StandardScaler(with_mean=standardize, with_std=standardize)
    search = GridSearchCV(LinearSVC(), {"C": [0.001, 0.01, 0.1, 1, 10]}, cv=5, n_jobs=-1, refit=False)
    best = LinearSVC(**search.fit(scaler.fit_transform(X), y).best_params_)
    return make_pipeline(scaler, CalibratedClassifierCV(best, ensemble=False, n_jobs=-1)).fit(X, y)
