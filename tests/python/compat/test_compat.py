"""Starting programs under compat, and what differs there from plait and from PyTorch."""

import importlib
import json
import pickle
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch
from torch import nn

import plait

HERE = Path(__file__).parent


def run(*arguments, prefix=("-m", "plait.compat"), **options):
    command = [sys.executable, *prefix, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=300, check=False, **options
    )


def output(source, *arguments, **options):
    done = run("-c", textwrap.dedent(source), *arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_it_behaves_as_pytorch():
    done = run(
        "-m", "pytest", "-q", "--noconftest", "-pno:cacheprovider", HERE / "test_as_pytorch.py"
    )
    assert done.returncode == 0, done.stdout


def test_the_layout_is_current():
    done = run(HERE.parents[2] / "tools/compat_layout.py", "--check", prefix=())
    assert done.returncode == 0, done.stderr


PROBE = """
import importlib
import json, sys
print(json.dumps([sys.argv, __name__, sorted({"__file__"} & set(globals())),
                  [p for p in sys.path if "compat" not in p][0]]))
sys.exit(3)
"""


@pytest.mark.parametrize(
    "arguments",
    [["sub/probe.py", "-m", "x"], ["-m", "sub.probe", "-c"], ["-c", PROBE, "a b"], ["-msub.probe"]],
)
def test_programs_start_as_python_starts_them(arguments, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/probe.py").write_text(PROBE)
    ours, theirs = run(*arguments, cwd=tmp_path), run(*arguments, prefix=(), cwd=tmp_path)
    assert (ours.returncode, json.loads(ours.stdout)) == (3, json.loads(theirs.stdout))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-c"], "an argument after -c"),
        (["no.py"], "cannot open 'no.py'"),
        (["-u", "x"], "but got -u"),
    ],
)
def test_bad_command_lines(arguments, message):
    done = run(*arguments)
    assert done.returncode == 2
    assert message in done.stderr


def test_it_reaches_other_processes_and_never_loads_pytorch(tmp_path):
    (script := tmp_path / "main.py").write_text(
        textwrap.dedent("""
        import subprocess, sys
        import torch

        class Samples(torch.utils.data.Dataset):
            __len__ = lambda self: 1
            __getitem__ = lambda self, _: report("worker")

        def report(who):
            import plait
            assert torch.Tensor is plait.Tensor and "libtorch" not in open("/proc/self/maps").read()
            print(who, torch.int8, flush=True)
            return 0

        if __name__ == "__main__" and sys.argv[1:]:
            report(sys.argv[1])
        elif __name__ == "__main__":
            options = {"num_workers": 1, "multiprocessing_context": "spawn"}
            list(torch.utils.data.DataLoader(Samples(), **options))
            torch.multiprocessing.spawn(report)
            subprocess.run([sys.executable, __file__, "child"], check=True)
            subprocess.run([sys.executable, "-m", "plait.run", __file__, "rank"], check=True)
        """)
    )
    done = run(script)
    assert done.stdout.split()[::2] == ["worker", "0", "child", "rank"], done.stderr
    assert set(done.stdout.split()[1::2]) == {"torch.int8"}


def test_importing_its_parts_changes_nothing():
    importlib.import_module("plait.compat._finder")
    assert plait.nn.modules._hooks._WrappedHook.__module__ == "plait.nn.modules._hooks"
    assert not hasattr(plait.nn.Module, "__getattr__")


def test_enabling_it_too_late():
    with pytest.raises(RuntimeError, match="before anything imports torch, but that is already"):
        plait.compat.enable()
    assert not plait.compat.is_enabled()


def test_names_tell_the_truth():
    output(
        """
        import plait.compat; plait.compat.enable(); plait.compat.enable()
        import io, pytest, torch
        from torch.distributed.fsdp import FullyShardedDataParallel, ShardingStrategy

        class Wrapper(FullyShardedDataParallel): ...

        assert not isinstance(torch.nn.ReLU(), Wrapper)
        for use in (Wrapper, Wrapper.summon_full_params, torch.fx.symbolic_trace, torch.jit.load):
            with pytest.raises(NotImplementedError, match=r"plait lacks torch\\."):
                use()
        with pytest.raises(TypeError, match="complex32, a dtype that plait lacks"):
            torch.ones(1, dtype=torch.complex32)
        with pytest.raises(ImportError, match="known gaps"):
            import torch.nativert
        with pytest.raises(AttributeError, match="Sparse tensors"):
            torch.ones(1).to_sparse()
        assert not any(hasattr(module, "no_such_name") for module in (torch, torch.fx, torch._C))
        assert not hasattr(plait, "xpu") and not hasattr(plait.jit, "script")

        torch.save(torch.nn.ReLU(), file := io.BytesIO())
        with pytest.raises(RuntimeError, match="never runs pickled code"):
            plait.load(io.BytesIO(file.getvalue()), weights_only=False)
        torch.manual_seed(0), torch.rand(1)
        with pytest.warns(UserWarning, match="differs from PyTorch's"):
            torch.utils.data.random_split(range(4), [2, 2])
        """,
        prefix=(),
    )


def test_a_known_gap_says_so_outside_compat():
    message = run("-c", "import plait; plait.fx", prefix=()).stderr
    assert "known gaps (TorchScript, FX" in message
    assert "Did you mean" not in message
    assert "Did you mean: 'zeros'" in run("-c", "import plait; plait.zerros", prefix=()).stderr
    with pytest.raises(AttributeError, match="Other ways to distribute"):
        _ = plait.nn.DataParallel


def test_permutations_are_pytorchs():
    source = """
        import torch
        for seed in (0, 7, 2**32 + 5, 2**63 + 1):
            generator = torch.Generator().manual_seed(seed)
            for n in (0, 1, 700, 2, 70000):
                print(torch.randperm(n, generator=generator)[-9:].tolist())
    """
    exec(textwrap.dedent(source), {"print": (lines := []).append})
    assert output(source).splitlines() == list(map(str, lines))


MODELS = """
[
    (nn.Sequential(nn.Conv2d(2, 3, 3, padding=1, padding_mode="reflect"), nn.BatchNorm2d(3),
                   nn.ReLU6(), nn.Upsample(scale_factor=2), nn.ConvTranspose2d(3, 2, 2),
                   nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(2, 2)), (2, 2, 4, 4)),
    (nn.LSTM(2, 3, 2, bidirectional=True), (3, 2, 2)),
    (nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, activation="gelu"), 2), (3, 2, 4)),
    (nn.utils.spectral_norm(nn.Linear(3, 2)), (2, 3)),
]
"""
RESULTS = """
[model.double().eval()(torch.arange(torch.Size(shape).numel()).view(shape).double() / 9)[0]
 for model, shape in models]
"""


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize("is_zip", [True, False])
def test_whole_models_go_both_ways(is_zip, tmp_path):
    models = eval(MODELS, {"nn": nn})
    torch.save(models, tmp_path / "theirs.pt", _use_new_zipfile_serialization=is_zip)
    (tmp_path / "plain.pkl").write_bytes(pickle.dumps(torch.arange(4)[1:]))
    output(
        f"""
import pickle, torch
from torch import nn
assert pickle.load(open("plain.pkl", "rb")).tolist() == [1, 2, 3]
models = torch.load("theirs.pt", weights_only=False)
torch.save({RESULTS}, "results.pt")
models = {MODELS.strip()}
torch.save([models, {RESULTS}], "ours.pt", _use_new_zipfile_serialization={is_zip})
pickle.dump(torch.arange(4)[2:], open("plain.pkl", "wb"))
""",
        cwd=tmp_path,
    )
    expected = eval(RESULTS, {"torch": torch, "models": models})
    torch.testing.assert_close(torch.load(tmp_path / "results.pt"), expected)
    models, found = torch.load(tmp_path / "ours.pt", weights_only=False, mmap=is_zip)
    torch.testing.assert_close(found, eval(RESULTS, {"torch": torch, "models": models}))
    assert pickle.loads((tmp_path / "plain.pkl").read_bytes()).tolist() == [2, 3]


def test_random_states_go_both_ways(tmp_path):
    torch.save(torch.Generator().manual_seed(5).get_state(), tmp_path / "theirs.pt")
    output(
        """
        import pickle, torch
        def numbers(state):
            torch.set_rng_state(state)
            return torch.rand(3).tolist()
        assert numbers(torch.load("theirs.pt")) == numbers(torch.load("theirs.pt"))
        assert torch.initial_seed() == 5
        torch.save(state := torch.get_rng_state(), "ours.pt")
        assert torch.rand(3).tolist() == numbers(state)
        assert pickle.loads(pickle.dumps(torch.nn)) is torch.nn
        """,
        cwd=tmp_path,
    )
    generator = torch.Generator().set_state(torch.load(tmp_path / "ours.pt"))
    assert generator.initial_seed() == 5
    assert torch.rand(2000, generator=generator).mean().item() == pytest.approx(0.5, abs=0.03)
