"""What the host works out of a traced program's counters is what JAX computes."""

import random

import jax
from jax import numpy as jnp

from stepwatch._auto.jax_flow import Flow


def counters(a, b):
    return (
        (a + 1) % b,
        a // b,
        jnp.where((a > b) & ~(a == 7) | (b <= -3), a * b, -a),
        jnp.clip(a - b, -2, 5) * (a != 0),
        jnp.floor(a * 0.1 + jnp.sign(b) / 3).astype("int32"),
        (a / b).astype("int32"),
        jax.lax.cond(a >= b, lambda: ~a, lambda: b + 2),
    )


def test_formulas_give_the_numbers_that_jax_does():
    results = Flow(jax.make_jaxpr(counters)(0, 1), {}).results
    compiled, draw = jax.jit(counters), random.Random(0)
    for _ in range(300):
        a, b = draw.randint(-40, 40), draw.choice([-1, 1]) * draw.randint(1, 9)
        found = [each.formula.evaluate({0: a, 1: b}, {}) for each in results]
        assert found == [int(each) for each in compiled(a, b)], (a, b)


def test_a_number_from_a_float_or_a_batch_has_no_formula():
    def others(count, rate, labels):
        return count + rate > 1, count + labels.sum(), count + labels

    program = jax.make_jaxpr(others)(0, 0.5, jnp.arange(3))
    assert [each.formula for each in Flow(program, {}).results] == [None] * 3
