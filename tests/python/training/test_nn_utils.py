"""Gradient clipping, computed weights and structured initial values."""

from math import inf, nan

import numpy as np
import pytest
import torch

import plait
from oracle import assert_same, compare, compare_error, random_array

GRADS = [random_array(shape, "float64", seed) for seed, shape in enumerate([(3, 4), (5,), ()])]


def with_grads(fw, grads):
    params = [fw.nn.Parameter(fw.zeros_like(grad)) for grad in grads]
    for param, grad in zip(params, grads, strict=True):
        param.grad = grad
    return [*params, fw.nn.Parameter(fw.ones(2))]


@pytest.mark.parametrize("max_norm", [0.5, 100])
@pytest.mark.parametrize("norm_type", [2, 1, 3.5, inf, "inf"])
def test_clip_grad_norm(norm_type, max_norm):
    def clip(fw, *grads):
        return fw.nn.utils.clip_grad_norm_(iter(with_grads(fw, grads)), max_norm, norm_type), grads

    compare(clip, *GRADS)


def test_other_ways_to_clip():
    def clip(fw, *grads):
        utils, params = fw.nn.utils, with_grads(fw, grads)
        utils.clip_grad_value_(params, 0.8)
        utils.clip_grads_with_norm_(params[0], 1, utils.get_total_norm(grads))
        return utils.clip_grad_norm_(params[-1], 1), grads

    compare(clip, *GRADS)
    compare(lambda fw, a, b: fw.nn.utils.get_total_norm([a.float(), b]), *GRADS[:2], tolerance=1e-6)


@pytest.mark.parametrize("value", [inf, nan])
def test_non_finite_gradients(value):
    grad = np.array([1, value])
    compare(lambda fw, g: (fw.nn.utils.clip_grad_norm_(with_grads(fw, [g]), 1), g), grad)
    params = with_grads(plait, [plait.tensor(grad)])
    with pytest.raises(RuntimeError, match="non-finite"):
        plait.nn.utils.clip_grad_norm_(params, 1, error_if_nonfinite=True)
    assert params[0].grad[0] == 1


def test_parameters_as_a_vector():
    def round_trip(fw, *values):
        params = [fw.nn.Parameter(value) for value in values]
        vector = fw.nn.utils.parameters_to_vector(params)
        fw.nn.utils.vector_to_parameters(vector.flip(0), params)
        return vector, params

    compare(round_trip, *GRADS)
    compare_error(
        lambda fw: fw.nn.utils.vector_to_parameters(fw.ones(1), [fw.ones(2)]), "2 elements"
    )


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *(("weight_norm", {"dim": dim}) for dim in (0, 1, None)),
        ("spectral_norm", {}),
        ("spectral_norm", {"dim": 0, "n_power_iterations": 3}),
    ],
)
@pytest.mark.parametrize("layer", ["Conv1d", "ConvTranspose1d"])
def test_computed_weights(layer, name, options):
    def run(fw):
        module = getattr(fw.nn.utils, name)(getattr(fw.nn, layer)(3, 4, 2), **options).double()
        state = module.state_dict()
        for value in state.values():
            value.copy_(fw.from_numpy(random_array(tuple(value.shape), "float64")))
        x = fw.from_numpy(random_array((2, 3, 5), "float64"))
        (module(x) * module(x + 1)).sum().backward()
        grads = [(key, param.grad) for key, param in module.named_parameters()]
        evaluated = module.eval()(x)
        getattr(fw.nn.utils, f"remove_{name}")(module)
        return list(state.items()), grads, evaluated, module(x), list(module.state_dict().items())

    assert_same(run(plait), run(torch))


def test_computed_weights_refuse_misuse():
    utils = plait.nn.utils
    with pytest.raises(RuntimeError, match="not yet computed"):
        utils.weight_norm(utils.weight_norm(plait.nn.Linear(2, 2)))
    with pytest.raises(ValueError, match="not found"):
        utils.remove_spectral_norm(utils.weight_norm(plait.nn.Linear(2, 2)))


@pytest.mark.parametrize("shape", [(1, 1), (70, 70), (5, 9), (9, 5), (4, 3, 2, 2)])
def test_orthogonal(shape):
    plait.manual_seed(0)
    weight = plait.nn.Parameter(plait.empty(shape, dtype=plait.float64))
    matrix = plait.nn.init.orthogonal_(weight, 3).detach().numpy().reshape(shape[0], -1)
    np.testing.assert_allclose(np.linalg.svd(matrix, compute_uv=False), 3, rtol=1e-13)


def test_orthogonal_prefers_no_direction():
    generator = plait.Generator().manual_seed(0)
    draws = [plait.nn.init.orthogonal_(plait.empty(3, 3), generator=generator) for _ in range(400)]
    assert plait.stack(draws).mean(0).abs().max() < 0.12


@pytest.mark.parametrize(
    ("shape", "groups"), [((3, 5, 4), 1), ((6, 2, 3, 3), 2), ((4, 4, 1, 2, 3), 2)]
)
def test_dirac(shape, groups):
    compare(lambda fw: fw.nn.init.dirac_(fw.nn.Parameter(fw.ones(shape)), groups))


def test_sparse():
    plait.manual_seed(0)
    weight = plait.nn.init.sparse_(plait.nn.Parameter(plait.empty(10, 400)), 0.25, std=2).detach()
    assert (weight == 0).sum(0).tolist() == [3] * 400
    assert (weight == 0).sum(1).min() > 80
    assert weight[weight != 0].std().item() == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (lambda init, x: init.orthogonal_(x[0]), "2 dimensions"),
        (lambda init, x: init.dirac_(x), "3 to 5"),
        (lambda init, x: init.dirac_(x[None], 2), "groups"),
        (lambda init, x: init.sparse_(x[0], 0.5), "matrix"),
    ],
)
def test_init_errors(call, match):
    compare_error(lambda fw: call(fw.nn.init, fw.ones(2, 2)), match)
