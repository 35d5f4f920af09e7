"""The way to one leaf of a call's arguments or results, which passes by all other leaves."""

import ast
import functools
import linecache
import operator
import re
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import tree_util

Getter = Callable[[Any], Any]


class Leaf(NamedTuple):
    getters: tuple[Getter, ...]  # Each is applied to what the one before it gave.
    keys: tuple[Any, ...]

    def of(self, tree: Any) -> Any:
        for getter in self.getters:
            tree = getter(tree)
        return tree


def integer_in(leaf: Any) -> int:
    """Waits for the device, unless the array is ready."""
    part = leaf.addressable_data(0) if isinstance(leaf, jax.Array) else leaf
    with jax.transfer_guard_device_to_host("allow"):
        return int(np.asarray(part).flat[0])


def _children(node: Any) -> list[tuple[Any, Any]]:
    """Each with a path of one key; or, for a leaf, itself with an empty path."""
    calls = iter([False])
    return list(tree_util.tree_flatten_with_path(node, lambda _: next(calls, True))[0])


def _child(place: int, node: Any) -> Any:
    return _children(node)[place][1]


def _getter(node: Any, key: Any, place: int, child: Any) -> Getter:
    """A registered class may have keys that are not its attributes."""
    if isinstance(node, tuple | list) and place < len(node) and node[place] is child:
        return operator.itemgetter(place)
    if isinstance(node, dict) and dict.get(node, getattr(key, "key", None)) is child:
        return operator.itemgetter(key.key)
    name = getattr(key, "name", None)
    if name and getattr(node, name, None) is child:
        return operator.attrgetter(name)
    return functools.partial(_child, place)


def leaf_at(tree: Any, number: int) -> Leaf:
    """`number` counts the leaves as they are flattened."""
    getters, keys = [], []
    while (children := _children(tree))[0][0]:
        for place, ((key,), child) in enumerate(children):
            size = len(tree_util.tree_leaves(child))
            if number < size:
                getters.append(_getter(tree, key, place, child))
                keys.append(key)
                tree = child
                break
            number -= size
        else:
            raise IndexError("the traced program has more values than the call")
    return Leaf(tuple(getters), tuple(keys))


def words_of(keys: tuple[Any, ...]) -> list[str]:
    return re.findall(r"\w+", tree_util.keystr(keys).replace("flat index", ""))


def named_results(results: Any, caller: FrameType | None) -> Iterator[tuple[list[str], Any]]:
    """Each leaf with the words of its place. The first may be the variable that it is put in."""
    parts = results if isinstance(results, tuple) else (results,)
    names = getattr(results, "_fields", None)
    if names is None and caller:
        names = _assigned(caller.f_code.co_filename, caller.f_lineno, len(parts))
    for place, part in enumerate(parts):
        for keys, leaf in tree_util.tree_flatten_with_path(part)[0]:
            yield [names[place] if names else str(place), *words_of(keys)], leaf


@functools.lru_cache(16)
def _assigned(file: str, line: int, count: int) -> list[str] | None:
    """The variables of a line such as `state, loss = step(state)`."""
    for node in ast.walk(ast.parse("".join(linecache.getlines(file)))):
        if isinstance(node, ast.Assign) and node.lineno <= line <= (node.end_lineno or 0):
            target = node.targets[0]
            targets = target.elts if isinstance(target, ast.Tuple) else [target]
            if len(targets) == count:
                return [_first_name(each) for each in targets]
    return None


def _first_name(target: ast.expr) -> str:
    """Of `(loss, aux)`, which is how `value_and_grad` returns them."""
    return _first_name(target.elts[0]) if isinstance(target, ast.Tuple) else ast.unparse(target)
