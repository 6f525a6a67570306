"""Refusing a fit that would not fit in memory, before the search starts."""

from bayes_svm.mcmc.chains import Plan
from bayes_svm.runtime.memory import require_memory
from bayes_svm.svm.sparse.fitting import whole_draws
from bayes_svm.tuning.search import Search

# The floats that a fit holds at its peak. On words: for each non-zero, and for each row and column of each SVM.
EP_NON_ZERO, SAMPLED_NON_ZERO, SPARSE_ROW, SPARSE_COLUMN = 6, 10, 60, 8
# On a table: for each cell of the design, row of each SVM, cell of a covariance, and draw of a weight.
DESIGN_CELL, DENSE_ROW, COVARIANCE_CELL, DRAWN_WEIGHT = 1.5, 20, 8, 3
USUAL_BASIS = 256  # Few searches end with more.


def require_memory_for(search: Search, inference: str, plan: Plan, in_columns: bool) -> None:
    budget, draws = search.budget, plan.draws * plan.chains
    rows, columns, svms = budget.rows, budget.columns, budget.svms
    floats: float
    if non_zeros := search.non_zeros:
        kept = {"nuts": draws, "mh": whole_draws(columns, svms)}.get(inference, 0)
        floats = (SAMPLED_NON_ZERO if kept else EP_NON_ZERO) * non_zeros
        floats += svms * (SPARSE_ROW * rows + (SPARSE_COLUMN + 2 * kept) * columns)
        require_memory(floats, f"Fitting {non_zeros:,} non-zeros", 'Use fewer columns, or inference="ep".')
    else:
        size = budget.basis_sizes[-1]
        reported = columns if in_columns else min(size, budget.basis_size or USUAL_BASIS)
        floats = rows * (DESIGN_CELL * size + DENSE_ROW * svms) + COVARIANCE_CELL * size**2
        floats += DRAWN_WEIGHT * draws * svms * reported
        require_memory(floats, f"Fitting {rows} rows with {size} features", "Lower basis_size, draws or the rows.")
