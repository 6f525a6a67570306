"""The scikit-learn classifiers that ours is measured against, each on both cores."""

from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC


def calibrated_svc(X, y, **settings):
    calibrated = CalibratedClassifierCV(SVC(**settings), ensemble=False, n_jobs=-1)
    return make_pipeline(StandardScaler(), calibrated).fit(X, y)


def grid_searched_svc(X, y):
    grid = {"C": [0.1, 1, 10, 100], "gamma": [g / X.shape[1] for g in (0.03, 0.1, 0.3, 1, 3)]}
    search = GridSearchCV(SVC(), grid, cv=5, n_jobs=-1, refit=False)
    return calibrated_svc(X, y, **search.fit(StandardScaler().fit_transform(X), y).best_params_)
