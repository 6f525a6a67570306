"""The few weights whose correlations matter: those of common words, of telling words, and the intercept."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayes_svm.arrays import Array
from bayes_svm.features.design import SparseDesign
from bayes_svm.linalg import covariance_root
from bayes_svm.svm.ep import Approximation
from bayes_svm.svm.problem import Problem


@dataclass(frozen=True)
class Head:
    """EP's Gaussian, with a full covariance root·rootᵀ for some `columns`. The others stay independent."""

    fit: Approximation
    columns: Array  # Ascending, so the intercept is last.
    root: Array

    @classmethod
    def of(cls, problem: Problem[SparseDesign], fit: Approximation, size: int) -> Head:
        """Up to `size` weights that the data hold most tightly, and as many that are clearest."""
        sds, size = fit.root[:-1], min(size, len(fit.root) - 1)
        tightest, clearest = (np.argpartition(key, size - 1)[:size] for key in (sds, -np.abs(fit.mean[:-1]) / sds))
        columns = np.append(np.union1d(tightest, clearest), len(sds))
        design = SparseDesign(problem.design.values[:, columns])
        # A row says less about these weights in so far as its other words could explain its label.
        others = np.maximum(fit.loo_variance - design.values.power(2) @ fit.root[columns] ** 2, 0)
        curvatures = fit.sites[0] / (1 + fit.sites[0] * others)
        return cls(fit, columns, covariance_root(design.gram(curvatures, problem.precision[columns])))

    def clearest(self, count: int) -> Array:
        """The columns whose weights are most sds from 0, clearest first."""
        clarity = np.abs(self.fit.mean[self.columns]) / np.linalg.norm(self.root, axis=1)
        return self.columns[np.argsort(-clarity[:-1], kind="stable")[:count]]

    def covariance(self, readout: sparse.csr_array) -> Array:
        """Of readout·θ."""
        joint, variances = readout[:, self.columns] @ self.root, self.fit.root**2
        variances[self.columns] = 0
        return joint @ joint.T + (readout @ sparse.diags_array(variances) @ readout.T).toarray()
