"""Storages, beyond what compat/test_as_pytorch.py compares with PyTorch."""

import numpy as np
import pytest

import plait


def test_a_packed_tensor_shows_its_row_major_bytes():
    image = plait.nn.functional.conv2d(plait.randn(2, 3, 4, 4), plait.randn(5, 3, 1, 1))
    expected = image.clone().numpy()
    assert bytes(image.untyped_storage()) == expected.tobytes()
    image.storage()[1] = 9
    assert image[0, 0, 0, 1] == 9


@pytest.mark.parametrize("start", [0, 1, 4, 8])
def test_a_slice_of_a_file_starts_anywhere(start, tmp_path):
    (path := tmp_path / "file").write_bytes(bytes(start) + np.arange(3.0).tobytes())
    storage = plait.UntypedStorage.from_file(path, nbytes=start + 24)
    values = plait.asarray(storage[start:], dtype=plait.uint8).view(plait.float64)
    assert values.tolist() == [0, 1, 2]
    assert values.untyped_storage().nbytes() == 24
    values += 1
    assert path.read_bytes()[start:] == np.arange(3.0).tobytes()


def test_a_shared_file_gets_the_writes(tmp_path):
    plait.UntypedStorage.from_file(tmp_path / "file", True, 3).fill_(5)
    assert (tmp_path / "file").read_bytes() == bytes([5, 5, 5])
    with pytest.raises(RuntimeError, match="at most the 3 bytes"):
        plait.UntypedStorage.from_file(tmp_path / "file", False, 4)


def test_bad_sources_change_nothing():
    x = plait.ones(2)
    with pytest.raises(RuntimeError):
        x.set_(plait.UntypedStorage(8), 1, (2,))
    with pytest.raises(RuntimeError, match="expected a source of plait.float32"):
        x.set_(plait.arange(2))
    with pytest.raises(TypeError, match="a tensor or a storage, but got list"):
        x.set_([1])
    with pytest.raises(RuntimeError, match="size 8, but got 4"):
        x.untyped_storage().copy_(plait.UntypedStorage(4))
    assert x.tolist() == [1, 1]


def test_a_scalar_tensor_has_the_default_dtype():
    made = plait.scalar_tensor(3)
    assert (made.shape, made.dtype, made.item()) == ((), plait.float32, 3)
