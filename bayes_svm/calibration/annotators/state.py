"""What the compiled sampler reads and changes. The model is `models.platt(noise=Annotators())`."""

from typing import NamedTuple

from bayes_svm.arrays import Array


class Data(NamedTuple):
    starts: Array  # Where each row's votes begin in `cells`.
    cells: Array  # Each vote's annotator × classes + label. The trusted annotator's are not here.
    audited_rows: Array
    audited_classes: Array
    scores: Array  # (classes, rows), standardised, in single precision
    recorded: Array  # Each row's label from its votes alone.
    vote_shares: Array  # Of each annotator but the trusted one, who comes last.
    increasing: bool
    slope_prior: tuple[float, float]


class State(NamedTuple):
    """A row's `impression` is the class that it appears to have. Only an audit can tell that from its true class."""

    sigmoid: Array  # The unconstrained slope, then the offsets in logits.
    impression: Array
    counts: Array  # (annotators, impression, vote)
    right_odds: Array  # (annotators, classes): the log odds that a vote follows the impression.
    log_mistakes: Array  # (annotators, impression, vote): where the other votes go.
    skill: Array  # (annotators,)
    ease: Array  # (classes,)
    typical_mistakes: Array  # (impression, vote)
    concentration: Array  # (annotators,): how closely each follows the typical pattern. The crowd shares one value.
    skill_sd: Array  # (1,)
    redrawn: Array  # For each audited row, whether its true class came from its score and not its impression.
    redrawn_share: Array  # (1,)


class Totals(NamedTuple):
    """Sums over the steps, of what is too large to keep for each."""

    consensus: Array  # (true class, rows)
    confusion: Array  # (annotators, true class, vote)
    recording: Array  # (impression, recorded label)
