"""JAX work that a test holds back, and lets go of."""

import time

import jax
import jax.numpy as jnp
import numpy as np


@jax.jit
def _work_until(gate, ticket, state):
    def waiting(state):
        # The index depends on the state, or the read would be hoisted out of the loop.
        return gate[(state[0, 0] > 5).astype(int)] < ticket

    state = jax.lax.while_loop(waiting, lambda state: jnp.tanh(state @ state), state)
    return state, 2 * state.max()


class Waits:
    """Those of stepwatch's thread for work that is not done."""

    begun = ended = 0


def _until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


class GatedDevice:
    """Real computations that each finish when the test says, so the scripted clock times them."""

    def __init__(self, clock):
        self._clock = clock
        memory = np.zeros(64, np.int32)
        start = -memory.ctypes.data % 64 // 4
        self._flag = memory[start : start + 16]
        self._gate = jax.device_put(self._flag, may_alias=True)
        assert self._gate.unsafe_buffer_pointer() == self._flag.ctypes.data
        self._state = jnp.ones((64, 64))
        self._tickets = 0
        _work_until(self._gate, 0, self._state)[1].block_until_ready()

    def launch(self):
        self._tickets += 1
        self._state, loss = _work_until(self._gate, self._tickets, self._state)
        return loss

    def work(self, seconds):
        """Finishes the oldest computation after `seconds`, with the clock still around its end."""
        _until(lambda: Waits.begun > Waits.ended)
        self._clock.advance(seconds)
        ended = Waits.ended
        self._flag += 1
        _until(lambda: Waits.ended > ended)
        time.sleep(0.02)  # Lets go of the GIL, so that the waiting thread reads the clock.

    def release(self):
        self._flag[:] = 10**9
