"""Hooks on JAX's gradients. In a trace they leave marks; outside any, a gradient is a call."""

import functools
import threading
import types
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from .. import _core
from . import jax_marks
from .jax_opening import begin_training, calls, describe
from .jax_plans import Call, is_named_evaluation, plan_arguments, plan_results
from .jax_program import Data, Loss, Model, Program, identity_of
from .recording import STEPS, guarded, recording
from .settings import setting

_mark_loss = guarded("the loss")(jax_marks.mark_loss)


class _Depth(threading.local):
    gradients = 0


_depth = _Depth()


def _outermost(function: Callable[..., Any]) -> Callable[..., Any]:
    """A gradient inside this function, such as a penalty's, is a part of the loss."""

    def call(*arguments: Any, **options: Any) -> Any:
        _depth.gradients += 1
        try:
            return function(*arguments, **options)
        finally:
            _depth.gradients -= 1

    return call


class _Eager(_core.JaxFunction):
    """A gradient that is taken outside any compiled function. Each call gets a plan of its own."""

    def __init__(self, function: Any, places: tuple[int, ...]) -> None:
        super().__init__()
        self._function, self._places = function, places

    @guarded(STEPS)
    def choose(self, arguments: tuple[Any, ...], options: dict[str, Any]) -> _core.JaxPlan | None:
        name, named = jax_marks.name_of(self._function), setting("step")
        if named != name if named else is_named_evaluation(name):
            return None
        tree = (arguments, options)
        leaves = jax.tree_util.tree_leaves(tree)
        call = Call(name, jax_marks.parameters_of(self._function), tree, leaves)
        weights = jax.tree_util.tree_leaves(_at(arguments, self._places))
        own = set(map(id, weights))
        sizes = {i: getattr(leaf, "size", 1) for i, leaf in enumerate(leaves) if id(leaf) in own}
        identity = identity_of(name, [getattr(leaf, "shape", ()) for leaf in weights])
        largest = max(sizes, key=sizes.__getitem__, default=None)
        axes = {i: Data(i, 0, 1) for i in range(len(leaves))}
        program = Program([Model(identity, largest, Loss(0, 1, None, False), 1)], bool(named))
        program.axes, program.timed = axes, 0
        program.data = [axes[i] for i in axes if i not in sizes and np.ndim(_array(leaves[i]))]
        plan, batch = plan_arguments(program, call)
        begin_training(program, plan, call, batch)

        @guarded(STEPS)
        def complete(results: Any) -> _core.JaxPlan:
            describe(name, plan, plan_results(plan, program, results))
            return _core.JaxPlan(plan)

        return _core.JaxPlan(plan, complete)


def _array(leaf: Any) -> Any:
    return leaf if isinstance(leaf, jax.Array | np.ndarray) else 0


def _at(arguments: tuple[Any, ...], places: tuple[int, ...]) -> list[Any]:
    return [arguments[place] for place in places if -len(arguments) <= place < len(arguments)]


class _Gradient:
    """Stands for the function that `value_and_grad` returned."""

    __slots__ = ("__dict__", "__weakref__", "_stepwatch_parts")

    def __init__(self, transformed: Any, function: Any, argnums: Any, has_aux: bool) -> None:
        functools.update_wrapper(self, transformed)
        self.__wrapped__ = function
        self._stepwatch_parts = transformed, function, tuple(map(int, np.ravel(argnums))), has_aux

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        transformed, function, places, has_aux = self._stepwatch_parts
        if _depth.gradients or recording.stopped:
            return transformed(*arguments, **options)
        if not jax_marks.is_tracing():
            watched = _core.WatchedJax(calls, _outermost(transformed), _Eager(function, places))
            return watched(*arguments, **options)
        results = _outermost(transformed)(*arguments, **options)
        _mark_loss(function, results[0][0] if has_aux else results[0], _at(arguments, places))
        return results

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stepwatch_parts[0], name)

    def __get__(self, owner: object, _kind: object = None) -> Any:
        return self if owner is None else types.MethodType(self, owner)

    def __reduce__(self) -> tuple[Any, ...]:
        """What is unpickled needs no stepwatch."""
        return next, (iter([self._stepwatch_parts[0]]),)

    def __deepcopy__(self, _seen: object) -> "_Gradient":
        return self

    def __repr__(self) -> str:
        return repr(self._stepwatch_parts[0])


def watching_value_and_grad(transform: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(transform)
    def value_and_grad(fun: Any, argnums: Any = 0, has_aux: bool = False, *a: Any, **k: Any) -> Any:
        return _Gradient(transform(fun, argnums, has_aux, *a, **k), fun, argnums, has_aux)

    return value_and_grad


def watching_vjp(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def vjp(*arguments: Any, **options: Any) -> Any:
        if _depth.gradients or not arguments or not jax_marks.is_tracing():
            return original(*arguments, **options)
        results = _outermost(original)(*arguments, **options)
        if getattr(results[0], "shape", None) == ():
            _mark_loss(arguments[0], results[0], arguments[1:])
        else:
            jax_marks.gradients_traced += 1
        return results

    return vjp
