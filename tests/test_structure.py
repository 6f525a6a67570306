"""The layout's rules, and that losses, priors and design matrices combine freely."""

import ast
import inspect
import re
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator

import bayes_svm
from bayes_svm.features.design import SparseDesign
from bayes_svm.mcmc.chains import Plan
from bayes_svm.svm.ep import approximate
from bayes_svm.svm.losses import Hinge, SquaredHinge
from bayes_svm.svm.problem import Hyperparameters, Prior, Problem
from bayes_svm.svm.sampler import sample_svm
from bayes_svm.svm.whitened import Whitened
from tests.helpers import LIMIT, B, logistic_rows, marginals, worst_error

LAYERS = [
    "arrays",
    "files",
    "linalg",
    "runtime",
    "data",
    "features",
    "models",
    "mcmc",
    "explaining",
    "posterior",
    "calibration",
    "svm",
    "regression",
    "tuning",
    "sampling",
    "datasets",
    "estimators",
    "persistence",
    "reporting",
    "cli",
]


def test_imports_point_up_the_layout():
    package, wrong = Path(bayes_svm.__file__).parent, []
    for path in set(package.rglob("*.py")) - {package / "__init__.py"}:
        layer = LAYERS.index(path.relative_to(package).parts[0].removesuffix(".py"))
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.ImportFrom) and node.module.startswith("bayes_svm."):
                wrong += [(path.name, node.module)] * (LAYERS.index(node.module.split(".")[1]) > layer)
    assert not wrong


def test_every_imported_package_is_declared():
    package, imported = Path(bayes_svm.__file__).parent, set()
    for node in (node for path in package.rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            imported |= {getattr(node, "module", None) or alias.name for alias in node.names}
    outside = {name.split(".")[0] for name in imported} - sys.stdlib_module_names - {"bayes_svm"}
    declared = {re.match(r"[\w-]+", line)[0] for line in metadata.requires("bayes-svm") if "extra ==" not in line}
    owners = metadata.packages_distributions()
    assert {owners[name][0].lower().replace("_", "-") for name in outside} <= declared


def public_callables():
    for module in (bayes_svm, bayes_svm.models, bayes_svm.plots, bayes_svm.datasets):
        for name in dir(module):
            member = getattr(module, name)
            home = getattr(member, "__module__", "")
            if name[0] != "_" and home.startswith(module.__name__ if module is bayes_svm.datasets else "bayes_svm"):
                yield member
                if inspect.isclass(member) and issubclass(member, BaseEstimator):
                    methods = inspect.getmembers(member, inspect.isfunction)
                    yield from (x for name, x in methods if name[0] != "_" and x.__module__.startswith("bayes_svm"))


def test_public_docstrings_name_every_parameter():
    missing = [
        (member.__qualname__, name)
        for member in public_callables()
        if member is not bayes_svm.StrayCellWarning
        for name in inspect.signature(member).parameters
        if name != "self" and not re.search(rf"\b{name}\b", inspect.getdoc(member) or "")
    ]
    assert not missing


class NarrowPrior(Prior):
    def scales(self, features):
        return np.append(np.full(features, 0.3), self.intercept_scale)


class OtherDesign(SparseDesign):
    def spread(self, weights, diagonal):
        root = np.linalg.cholesky(np.linalg.inv(self.gram(weights, diagonal)))
        return root, np.sum((self.values @ root) ** 2, axis=1)

    def dense_rows(self, rows):
        return self.values[rows].toarray()


def problem_of(X, y, C, prior, loss):
    design = OtherDesign(sparse.csr_array(np.column_stack([X, np.ones(len(y))])))
    return Problem.build(design, 2.0 * y - 1, np.ones(len(y)), Hyperparameters(C, 1.0, prior, loss))


@pytest.mark.parametrize(("loss", "power"), [(Hinge(), 1), (SquaredHinge(), 2)])
def test_other_parts_are_sampled_exactly(rng, loss, power):
    X, y = logistic_rows(rng, 30, 1)
    problem, reference = problem_of(X, y, 2, NarrowPrior(B), loss), marginals(X, 2 * y - 1, 2, 0, power, 0.3)
    fit = approximate(problem)
    draws = sample_svm(problem, fit, Plan(10_000, 4, None, rng), lambda theta, rng: theta).values
    for j, name in enumerate("wb"):
        assert worst_error(draws[..., j], *reference[name]) < LIMIT
        assert abs(fit.mean[j] - draws[..., j].mean()) < 0.1 * draws[..., j].std()
    whitened, z = Whitened.build(problem, fit), rng.normal(0, 10, (20, 2))
    np.testing.assert_allclose(whitened.log_density(z), [problem.log_density(x) for x in whitened.theta(z)])
