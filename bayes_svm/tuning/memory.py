"""Refusing a fit that would not fit in memory, before the search starts."""

from bayes_svm.mcmc.chains import Plan
from bayes_svm.runtime.memory import require_memory
from bayes_svm.svm.sparse.fitting import whole_draws
from bayes_svm.tuning.search import Search


def require_memory_for(search: Search, inference: str, plan: Plan, in_columns: bool) -> None:
    budget, draws = search.budget, plan.draws * plan.chains
    rows, columns, svms = budget.rows, budget.columns, budget.svms
    floats: float
    if non_zeros := search.non_zeros:
        kept = {"nuts": draws, "mh": whole_draws(columns, svms)}.get(inference, 0)
        floats = (10 if kept else 6) * non_zeros + svms * (60 * rows + (8 + 2 * kept) * columns)
        require_memory(floats, f"Fitting {non_zeros:,} non-zeros", 'Use fewer columns, or inference="ep".')
    else:
        size = budget.basis_sizes[-1]
        reported = columns if in_columns else min(size, budget.basis_size or 256)
        floats = rows * (1.5 * size + 20 * svms) + 8 * size**2 + 3 * draws * svms * reported
        require_memory(floats, f"Fitting {rows} rows with {size} features", "Lower basis_size, draws or the rows.")
