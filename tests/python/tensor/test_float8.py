"""The float8 dtypes, which store values and compute nothing."""

import io
import pickle

import numpy as np
import pytest
import torch

import plait

pytestmark = pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2"])


def every_value(fw, name):
    return fw.arange(256).byte().view(getattr(fw, name))


def bytes_of(tensor):
    return tensor.view(torch.uint8 if torch.is_tensor(tensor) else plait.uint8).tolist()


@pytest.mark.on_devices
@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "complex64"])
def test_every_byte_has_pytorchs_value(name, dtype, device):
    ours = every_value(plait, name).to(device).to(getattr(plait, dtype)).cpu().numpy()
    theirs = every_value(torch, name).float().to(getattr(torch, dtype)).numpy()
    np.testing.assert_array_equal(ours, theirs)
    assert np.signbit(ours[128].real)
    np.testing.assert_array_equal([x.item() for x in every_value(plait, name)], theirs)


@pytest.mark.on_devices
@pytest.mark.parametrize("compiles", [False, True])
def test_casts_round_as_pytorchs(name, compiles, device):
    # Every bfloat16 includes every tie, and the floats beside it are the closest calls.
    ties = np.arange(1 << 16, dtype=np.uint32) << 16
    floats = np.concatenate([ties, ties + 1, ties - 1]).view(np.float32)

    def cast(x):
        return x.to(getattr(plait, name))

    ours = (plait.compile(cast) if compiles else cast)(plait.tensor(floats, device=device))
    assert bytes_of(ours) == bytes_of(torch.tensor(floats).to(getattr(torch, name)))


def test_description(name):
    ours, theirs = (fw.finfo(getattr(fw, name)) for fw in (plait, torch))
    assert repr(ours) == repr(theirs)
    ours, theirs = (fw.tensor([0.3, -2, 17], dtype=getattr(fw, name)) for fw in (plait, torch))
    assert repr(ours) == repr(theirs).replace("torch", "plait")
    assert (ours.itemsize, ours.is_floating_point()) == (1, True)


def test_moving_elements_keeps_their_bits(name):
    def program(fw):
        x = every_value(fw, name).view(16, 16)
        y = fw.zeros(2, 16, dtype=x.dtype)
        y[0], y[1, :3] = x[15], 1.5
        return [y, x.T.contiguous(), fw.cat([x, y]), x[fw.tensor([7, 15])]]

    assert list(map(bytes_of, program(plait))) == list(map(bytes_of, program(torch)))


def test_gradients_pass_through_casts(name):
    x = plait.tensor([0.3, 5.0], requires_grad=True)
    (x.to(getattr(plait, name)).float() * plait.tensor([2, 0.5])).sum().backward()
    assert x.grad.tolist() == [2, 0.5]


def test_arithmetic_is_refused(name):
    x = plait.ones(2, 2, dtype=getattr(plait, name))
    for call in (lambda: x + x, x.sum, lambda: x @ x, x.exp):
        with pytest.raises(NotImplementedError, match="only stores values"):
            call()
    with pytest.raises(RuntimeError, match="Promotion for float8"):
        x + x.float()
    with pytest.raises(TypeError, match=f"NumPy has no {name}"):
        x.numpy()
    with pytest.raises(TypeError, match="set_default_dtype"):
        plait.set_default_dtype(x.dtype)


def test_exchange(name, tmp_path):
    ours, theirs = every_value(plait, name), every_value(torch, name)
    plait.save(ours, tmp_path / "ours.pt")
    file = io.BytesIO()
    torch.save(theirs, file)
    file.seek(0)
    copies = [
        plait.load(tmp_path / "ours.pt"),
        plait.load(file),
        pickle.loads(pickle.dumps(ours)),
        plait.from_dlpack(theirs),
        torch.from_dlpack(ours),
    ]
    for other in copies:
        assert (str(other.dtype).partition(".")[2], bytes_of(other)) == (name, list(range(256)))
