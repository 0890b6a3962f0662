"""plait.hub, against a server that the test starts."""

import hashlib
import io
import os
import sys

import pytest
import torch

import plait
from plait import hub
from plait.utils import model_zoo


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(hub, "_chosen_dir", None)
    return tmp_path


def published(server, state):
    """The name under which the server now has a PyTorch file of it."""
    torch.save(state, file := io.BytesIO())
    name = f"net-{hashlib.sha256(file.getvalue()).hexdigest()[:8]}.pth"
    server.files[name] = file.getvalue()
    return name


@pytest.mark.parametrize(
    "variables", [{}, {"XDG_CACHE_HOME": "/a"}, {"XDG_CACHE_HOME": "/a", "TORCH_HOME": "~/b"}]
)
def test_the_cache_is_pytorchs(variables, monkeypatch):
    for name in ("TORCH_HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert hub.get_dir() == torch.hub.get_dir()
    assert hub.HASH_REGEX.pattern == torch.hub.HASH_REGEX.pattern
    hub.set_dir("~/elsewhere")
    assert hub.get_dir() == os.path.expanduser("~/elsewhere")


def test_weights_are_fetched_once_for_both_frameworks(server, home, capsys):
    name = published(server, {"weight": torch.arange(3.0)})
    state = hub.load_state_dict_from_url(f"{server.url}{name}", check_hash=True, progress=False)
    assert state["weight"].tolist() == [0, 1, 2] and capsys.readouterr().err == ""
    assert torch.hub.load_state_dict_from_url(server.url + name)["weight"].tolist() == [0, 1, 2]
    assert model_zoo.load_url(server.url + name, map_location="meta")["weight"].is_meta
    assert os.listdir(home / "hub/checkpoints") == [name] and len(server.requests) == 1
    hub.load_state_dict_from_url(server.url + name, home / "mine", file_name="other.pth")
    assert os.listdir(home / "mine") == ["other.pth"] and "other.pth" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("path", "error", "match"),
    [
        ("net-abcd.pth", RuntimeError, "invalid hash value: .* starts with abcd"),
        ("cut/net-abcd.pth", RuntimeError, "ended after 3 of 4 bytes"),
        ("gone/net-abcd.pth", RuntimeError, "404"),
        ("net.pth", ValueError, "holds the start of a hash, but got net.pth"),
        ("", ValueError, "expected a file_name"),
    ],
)
def test_a_bad_download_leaves_nothing(server, home, path, error, match):
    server.files["net-abcd.pth"] = b"data"
    with pytest.raises(error, match=match):
        hub.load_state_dict_from_url(server.url + path, check_hash=True)
    assert not list(home.glob("hub/checkpoints/*"))


def test_a_wrong_hash_keeps_the_old_file(server, home):
    server.files["data"] = b"new"
    (path := home / "data").write_bytes(b"old")
    with pytest.raises(RuntimeError, match="invalid hash"):
        hub.download_url_to_file(server.url + "data", path, "0000")
    assert path.read_bytes() == b"old"
    hub.download_url_to_file(server.url + "data", path, hashlib.sha256(b"new").hexdigest())
    assert path.read_bytes() == b"new"


def test_a_local_hubconf(home, monkeypatch):
    monkeypatch.delitem(sys.modules, "beside_hubconf", raising=False)
    (home / "beside_hubconf.py").write_text("WIDTH = 3")
    (home / "hubconf.py").write_text(
        "dependencies = ['plait']\n"
        "import plait\n"
        "def linear(outputs, bias):\n"
        "    'A layer.'\n"
        "    import beside_hubconf\n"
        "    return plait.nn.Linear(beside_hubconf.WIDTH, outputs, bias)\n"
    )
    layer = hub.load(home, "linear", 2, source="local", trust_repo=True, bias=False)
    assert (
        isinstance(layer, plait.nn.Linear) and layer.weight.shape == (2, 3) and layer.bias is None
    )
    assert hub.list(home, source="local") == ["linear"] and str(home) not in sys.path
    assert hub.help(home, "linear", source="local") == "A layer."
    with pytest.raises(RuntimeError, match="expected one of linear from .*, but got 'conv'"):
        hub.load(home, "conv", source="local")
    with pytest.raises(NotImplementedError, match="clone owner/name"):
        hub.load("owner/name", "linear")
    (home / "hubconf.py").write_text("dependencies = ['not_installed_anywhere']")
    with pytest.raises(RuntimeError, match="needs the missing not_installed_anywhere"):
        hub.list(home, source="local")
