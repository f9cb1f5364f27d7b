"""Both lowerings of the sparse primitives, against dense matrices."""

from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from examples import normal
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from graphflow.graph import Pattern
from graphflow.ops import materialize, rules
from graphflow.ops.precision import full_precision
from graphflow.ops.primitives import multiply, pair_distance, pair_dot
from graphflow.ops.rows import row_maximum, row_sum, spread
from graphflow.ops.totals import total_and_largest

pytestmark = pytest.mark.usefixtures("float64")


@pytest.fixture(scope="module", params=["kernels", "portable"])
def lowering(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "portable":
            patch.setattr(rules, "KERNEL_DTYPES", ())
        jax.clear_caches()
        yield request.param
    jax.clear_caches()


def random_pattern(shape, entries, seed=0):
    chosen = np.random.default_rng(seed).choice(np.prod(shape), entries, replace=False)
    return Pattern.from_sorted(*np.unravel_index(np.sort(chosen), shape), shape)


def sparse_results(pattern, values, a, b):
    return (
        multiply(pattern, values, b),
        multiply(pattern, values, a, transpose=True),
        pair_dot(pattern, a, b),
        pair_distance(pattern, a, b),
        row_sum(pattern, values),
        row_sum(pattern, values, transpose=True),
        spread(pattern, a.sum(1)),
        spread(pattern, b.sum(1), transpose=True),
    )


def dense_results(pattern, values, a, b):
    where = pattern.rows, pattern.columns
    matrix = jnp.zeros(pattern.matrix_shape, a.dtype).at[where].set(values)
    distances = ((a[:, None] - b[None]) ** 2).sum(2)
    products = matrix @ b, matrix.T @ a, (a @ b.T)[where], distances[where]
    sums = matrix.sum(1), matrix.sum(0)
    return *products, *sums, a.sum(1)[where[0]], b.sum(1)[where[1]]


def operands(shape=(6, 5), entries=14, width=3, seed=0, dtype=np.float64):
    data = (
        normal(entries, seed=seed),
        *(normal(n, width, seed=seed + k + 1) for k, n in enumerate(shape)),
    )
    return random_pattern(shape, entries, seed), *(x.astype(dtype) for x in data)


def assert_agree(transform, *arguments, tolerance=1e-10):
    actual, expected = (
        full_precision()(jax.jit(transform(f)))(*arguments)
        for f in (sparse_results, dense_results)
    )
    for a, e in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert a.dtype == e.dtype
        assert_allclose(a, e, tolerance, tolerance)


def loss_of(results):
    return lambda *args: sum(jnp.sin(y).sum() for y in results(*args))


def test_the_fixture_selects_the_lowering(lowering):
    text = jax.jit(sparse_results).lower(*operands()).as_text()
    assert ("custom_call" in text) == (lowering == "kernels")


@settings(max_examples=15)
@given(
    shape=st.tuples(st.integers(1, 12), st.integers(1, 12)),
    density=st.floats(0, 1),
    seed=st.integers(0, 1000),
)
def test_any_pattern(lowering, shape, density, seed):
    entries = round(density * np.prod(shape))
    assert_agree(lambda f: f, *operands(shape, entries, seed=seed))


@pytest.mark.parametrize(
    ("dtype", "width"),
    [("float32", w) for w in (0, 1, 7, 64, 203)] + [("float64", w) for w in (1, 50)],
)
def test_any_width(lowering, dtype, width):
    tolerance = 1e-4 if dtype == "float32" else 1e-10
    assert_agree(lambda f: f, *operands(width=width, dtype=dtype), tolerance=tolerance)


def test_half_precision_takes_the_portable_path():
    assert_agree(lambda f: f, *operands(dtype=np.float16), tolerance=2e-2)


@pytest.mark.parametrize(
    "derivative",
    [
        lambda f: jax.grad(f, (1, 2, 3)),
        lambda f: jax.jacfwd(f, (1, 2, 3)),
        lambda f: jax.hessian(f, (1, 2, 3)),
        lambda f: jax.jacrev(jax.grad(f, (1, 2, 3)), (1, 2, 3)),
    ],
    ids=["reverse", "forward", "forward over reverse", "reverse over reverse"],
)
def test_derivatives(lowering, derivative):
    assert_agree(lambda f: derivative(loss_of(f)), *operands())


@pytest.mark.parametrize(
    "axes",
    [(0, None, None, None), (None, 0, None, None), (None, None, 1, 2), (0, 0, 0, 0)],
)
def test_vmap_and_its_gradient(lowering, axes):
    lanes = [operands(seed=seed) for seed in range(3)]
    stack = lambda parts, axis: jax.tree.map(lambda *xs: np.stack(xs, axis), *parts)
    arguments = [
        parts[0] if axis is None else stack(parts, axis)
        for parts, axis in zip(zip(*lanes, strict=True), axes, strict=True)
    ]
    mapped = lambda f: jax.vmap(f, axes)
    assert_agree(
        lambda f: jax.value_and_grad(loss_of(mapped(f)), (1, 2, 3)), *arguments
    )


def test_nested_vmap(lowering):
    nested = lambda f: jax.vmap(
        jax.vmap(f, (None, 0, None, None)), (None, None, None, 0)
    )
    pattern, _, a, _ = operands()
    assert_agree(nested, pattern, normal(2, 14), a, normal(4, 5, 3))


def test_distance_is_accurate_between_close_rows(lowering):
    pattern = random_pattern((1, 1), 1)
    a = np.full((1, 7), 1024, np.float32)
    assert_allclose(pair_distance(pattern, a, a + np.float32(2**-10)), 7 * 2.0**-20)


def test_mismatched_shapes_never_reach_a_kernel():
    pattern, values, a, b = operands()
    for call in (
        lambda: multiply(pattern, values, a),
        lambda: multiply(pattern, values[1:], b),
        lambda: multiply(pattern, values.astype("float32"), b),
        lambda: pair_dot(pattern, b, a),
        lambda: row_sum(pattern, values[1:]),
        lambda: spread(pattern, b[:, 0]),
    ):
        with pytest.raises(TypeError, match="Expected"):
            call()


def test_large_products_from_several_threads():
    pattern, values, a, b = operands((3001, 2000), 60_000, 64, dtype=np.float32)
    matrix = scipy.sparse.csr_array(
        (values, pattern.columns, pattern.row_offsets), (3001, 2000)
    )
    dots = (a[pattern.rows] * b[pattern.columns]).sum(1)

    def check(scale):
        forward, back, dot, *_ = jax.jit(sparse_results)(pattern, values, scale * a, b)
        assert_allclose(forward, matrix @ b, atol=1e-3)
        assert_allclose(back / scale, matrix.T @ a, atol=1e-3)
        assert_allclose(dot / scale, dots, atol=1e-3)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(check, range(1, 40)))
    lanes = jax.vmap(multiply, (None, None, 0))(
        pattern, values, np.stack([b, 2 * b, -b])
    )
    assert_allclose(lanes[2], -matrix @ b, atol=1e-3)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("transpose", [False, True])
def test_rows_of_every_length_on_several_threads(lowering, dtype, transpose):
    rng = np.random.default_rng(0)
    present = rng.random((4000, 70)) < rng.random((4000, 1))
    matrix = np.where(present, rng.normal(2.5, size=present.shape), 0).astype(dtype)
    pattern, values = (
        Pattern.from_sorted(*present.nonzero(), present.shape),
        matrix[present],
    )
    axis = int(not transpose)
    sums, largest = matrix.sum(axis), matrix.max(axis, where=present, initial=-np.inf)
    assert_allclose(row_sum(pattern, values, transpose), sums, 1e-4, 1e-5)
    unsigned = np.where((matrix < 0).any(axis), np.nan, sums)
    assert_allclose(row_sum(pattern, values, transpose, signed=False), unsigned, 1e-4)
    assert_allclose(row_maximum(pattern, values, transpose), largest, 0)
    assert_allclose(
        spread(pattern, sums, transpose), sums[present.nonzero()[transpose]], 0
    )


@pytest.mark.parametrize("size", [0, 5, 1031, 2**21 + 3])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_total_and_largest(size, dtype):
    x, both = (normal(size) + 1).astype(dtype), jax.jit(total_and_largest)
    for place, extreme in [(0, -50), (size // 2, 60), (-1, -70)][:size]:
        x[place] = extreme
        assert_allclose(both(x), [x.sum(dtype=float), abs(extreme)], 1e-6)
    if size:
        x[size // 3] = np.nan
    assert_allclose(both(x)[0], np.nan if size else 0)


def test_a_total_is_linear():
    x, first = normal(40, 50), lambda x: total_and_largest(x)[0]
    assert_allclose(jax.grad(first)(x), np.ones_like(x))
    assert_allclose(jax.linear_transpose(first, x)(3.0)[0], np.full_like(x, 3))


def test_materialize_is_the_identity_under_every_transformation():
    cube = lambda x: (materialize(x * x) * x).sum()
    x = normal(2, 3)
    assert_allclose(jax.jit(jax.vmap(jax.hessian(cube)))(x), 6 * x[:, None] * np.eye(3))
