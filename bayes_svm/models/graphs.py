"""Evaluating parts of a model's graph, and marks in it that outlast `Model.copy` and `pm.do`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph import Apply, Constant, ancestors, graph_replace, node_rewriter
from pytensor.graph.traversal import toposort
from pytensor.tensor.rewriting.basic import register_canonicalize, register_infer_shape, register_useless

from bayes_svm.arrays import Array, Matrix, Table

CONSTANT_SIZE = 8  # Values this small, such as shapes and powers, stay constants, which the compiler can use.


@dataclass(frozen=True, eq=False)
class Rows:
    """Marks the rows that a builder was given."""

    read: Callable[[Table], Matrix]  # From a user's new rows to values for them.
    outputs: dict[str, str]  # The model's variables that `predict` gives, by the names that it gives them.
    enter_a_kernel: bool = False


@dataclass(frozen=True)
class Unexplained:
    """Marks a 0 that `predict` replaces by a standard normal."""


@dataclass(frozen=True)
class Unextended:
    """Marks the decision value that a user's `extend` was given."""


class Mark(TypeCastingOp):
    """The identity, which compilation removes."""

    __props__ = ("meaning",)

    def __init__(self, meaning: Rows | Unexplained | Unextended) -> None:
        self.meaning = meaning

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, inputs, [inputs[0].type()])

    def __call__(self, value: Any) -> Any:  # type: ignore[override]
        return super().__call__(value)

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> Any:
        return cotangents


@register_infer_shape
@register_useless("fast_compile")
@register_canonicalize("fast_compile")
@node_rewriter([Mark])
def _remove_mark(fgraph: Any, node: Apply) -> Any:
    return node.inputs


def marked(model: pm.Model, kind: type) -> list[Any]:
    nodes = toposort(model.named_vars.values())
    return [node.out for node in nodes if isinstance(node.op, Mark) and isinstance(node.op.meaning, kind)]


def expose(name: str, variable: Any, dims: Sequence[str]) -> Any:
    """Name a variable in the current model. Unlike a Deterministic, it is not stored with every draw."""
    model, variable = pm.modelcontext(None), variable.copy()
    variable.name = model.name_for(name)
    model.add_named_variable(variable, tuple(dims))
    return variable


def with_fixed_parts_computed(outputs: Sequence[Any], inputs: Sequence[Any]) -> list[Any]:
    """The same outputs. Whatever does not depend on the inputs, such as a kernel matrix, is computed once, here."""
    varying, fixed = set(inputs), dict[Any, None]()
    for node in toposort(outputs, inputs):
        if varying.intersection(node.inputs):
            varying.update(node.outputs)
            fixed |= {x: None for x in node.inputs if x not in varying and type(x.type) is pt.TensorType}
    parts = [x for x in fixed if x.owner or (isinstance(x, Constant) and x.data.size > CONSTANT_SIZE)]
    replacements = {
        part: pt.constant(value) if value.size <= CONSTANT_SIZE else pytensor.shared(value, shape=part.type.shape)
        for part, value in zip(parts, pytensor.function([], parts, mode="FAST_COMPILE")(), strict=True)
    }
    return list(graph_replace(list(outputs), replacements, strict=False))


def at_each_draw(outputs: Sequence[Any], draws: dict[Any, Array]) -> list[Array]:
    """Each output as (chain, draw, ...), from such draws of the variables that it depends on."""
    used: list[Any] = [x for x in ancestors(outputs, blockers=draws) if x in draws]
    inputs, shape = [x.type() for x in used], next(iter(draws.values())).shape[:2]
    outputs = graph_replace(list(outputs), dict(zip(used, inputs, strict=True)))
    outputs, values = with_fixed_parts_computed(outputs, inputs), [np.asarray(draws[x], x.dtype) for x in used]
    checking, function = (
        pm.compile(inputs, outputs, mode=x, on_unused_input="ignore") for x in ("FAST_COMPILE", "NUMBA")
    )
    # Machine code would read past the end of an array that an index overshoots, so the first draw runs in Python.
    results = [np.empty((*shape, *x.shape), x.dtype) for x in checking(*(x[0, 0, ...] for x in values))]
    for place in np.ndindex(shape):
        for result, answer in zip(results, function(*(x[*place, ...] for x in values)), strict=True):
            result[place] = answer
    return results
