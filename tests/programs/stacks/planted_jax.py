"""Two neighbouring lines, whose kernels are told apart by their names."""

import jax
import jax.numpy as jnp

add = jax.jit(lambda values: values + values)
multiply = jax.jit(lambda values: values * values)
values = jnp.ones(1 << 16)
for _ in range(10):
    values = add(values)  # add
    values = multiply(values)  # multiply
values.block_until_ready()
