"""exp(−cost·loss) as an observed variable, so that PyMC can draw labels from it."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.logprob.abstract import _logprob
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor.random.utils import normalize_size_param

POWERS = {"hinge": 1, "squared_hinge": 2}


def loss_at(margin: Any, power: Any) -> Any:
    return pt.maximum(1 - margin, 0) ** power


def normalised_logits(f: Any, cost: Any, power: Any) -> Any:
    """Of the labels, once the pseudo-likelihood is divided by its sum over them: two, or one for each SVM."""
    return cost * (loss_at(-f, power) - loss_at(f, power))


class PseudoLikelihoodRV(SymbolicRandomVariable):
    """Labels of ±1. Their log density is −weight·cost·loss(label·f), and their draws are from its normalised form."""

    name = "pseudo_likelihood"
    extended_signature = "[rng],[size],(),(),(),()->[rng],()"
    _print_name = ("PseudoLikelihood", "\\operatorname{PseudoLikelihood}")

    @classmethod
    def rv_op(cls, *parameters: Any, size: Any = None, rng: Any = None) -> Any:
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        given = [pt.as_tensor(x) for x in parameters]
        f, cost, power, _ = inner = [x.type() for x in given]
        chance = pt.sigmoid(normalised_logits(f, cost, power))
        next_rng, positive = pt.random.bernoulli(chance, size=size, rng=rng, return_next_rng=True)
        labels = (2 * positive - 1).astype(f.dtype)
        return cls(inputs=[rng, size, *inner], outputs=[next_rng, labels])(rng, size, *given)

    def normalised(self, node: Any, labels: Any) -> Any:
        """Each row's log likelihood."""
        f, cost, power, weight = self.dist_params(node)
        logits = normalised_logits(f, cost, power)
        if f.ndim == 1:
            return -weight * pt.softplus(-labels * logits)
        return pt.sum(weight * (labels > 0) * pt.special.log_softmax(logits, axis=-1), axis=-1)


@_logprob.register(PseudoLikelihoodRV)
def _log_density(
    op: Any, values: Any, rng: Any, size: Any, f: Any, cost: Any, power: Any, weight: Any, **_: Any
) -> Any:
    return -cost * weight * loss_at(values[0] * f, power)


class PseudoLikelihood(pm.Distribution):
    rv_type, rv_op = PseudoLikelihoodRV, PseudoLikelihoodRV.rv_op

    @classmethod
    def dist(cls, f: Any, cost: Any, power: int, weight: Any, **options: Any) -> Any:  # type: ignore[override]
        return super().dist([f, cost, power, weight], **options)
