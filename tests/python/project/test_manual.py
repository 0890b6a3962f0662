"""Runs the code of the manual, page by page, and follows its links."""

import re
import subprocess
import textwrap
from pathlib import Path

import pytest
from PIL import Image

from rank_kit import launch
from snippets import run_script

ROOT = Path(__file__).parents[3]
PAGES = {page.name: page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}

# What the pages take for granted. The tutorial and the README must stand alone.
GIVEN = """
    import os
    import plait
    import plait.distributed as dist
    import plait.nn.functional as F
    from plait import nn
    from plait.utils.data import BatchedDataset, DataLoader, TensorDataset
    from plait.vision import datasets, models, transforms

    plait.manual_seed(0)
    model, path = nn.Linear(4, 3), "run.safetensors"
    optimizer = plait.optim.SGD(model.parameters(), 0.1)
    x = images = example = plait.randn(8, 4)
    y = labels = target = plait.randint(3, [8])
    dataset = TensorDataset(x, y)
    loader = DataLoader(dataset, 4)
"""
ALSO_GIVEN = {
    "checkpoints.md": """
        import torch
        torch.save(torch.nn.Linear(4, 3).state_dict(), "weights.pt")
    """,
    "data.md": """
        import numpy as np
        np.save("volume.npy", np.ones((2, 3)))
    """,
    "distributed.md": """
        make_step = lambda: lambda x: dist.all_reduce(x.sum())
        program = lambda: dist.all_reduce(plait.ones(1))
    """,
    "graphs.md": "step = lambda x, y: F.cross_entropy(model(x), y)",
    "images.md": 'photos = datasets.ImageFolder("photos", transforms.ToTensor())',
    "plugins.md": f'os.symlink("{ROOT}/build/tests/cpp", "build-toy")',
    "spatial.md": """
        UNet = lambda: nn.Conv2d(1, 2, 3, padding=1)
        images, masks = plait.randn(1, 1, 8, 8), plait.randint(2, [1, 8, 8])
    """,
    "testing.md": f"""
        import sys
        sys.path.append("{ROOT}/tests/python")
        from op_table import ALL, K, M, index, normal, row
    """,
    "tiled.md": """
        import numpy as np
        UNet = lambda: nn.Conv2d(3, 2, 3, padding=1)
        np.save("slide.npy", np.ones((40, 30, 3), np.uint8))
    """,
    # With the file in the cache, nothing is downloaded.
    "weights.md": """
        plait.hub.set_dir(".")
        os.symlink(".", "checkpoints")
        plait.save(models.resnet18().state_dict(), "resnet18-f37072fd.pth")
        models.ResNet18_Weights.DEFAULT.value.url = "file:///resnet18-f37072fd.pth"
    """,
}
DOCTEST = """
    import doctest
    found = doctest.DocTestParser().get_doctest({!r}, globals(), "page", None, 0)
    assert not doctest.DocTestRunner().run(found).failed
"""
CPP_GIVEN = """
    plait::nn::Linear model(4, 3);
    plait::optim::SGD optimizer(model.parameters(), {.lr = 0.1});
    const plait::Tensor x = plait::randn({8, 4}), inputs = x, total = plait::ones({1});
    const plait::Tensor labels = x.narrow(1, 0, 3).argmax(1);
    const plait::StateDict weights = model.state_dict();
    const std::string path = "run.safetensors";
    const auto step = [](const auto&...) {};
    plait::trace([](const auto& all) { return all; }, {x}, {{"x"}, {"scores"}}).save("model.graph");
"""
CPP_GIVEN_FOR_RANKS = """
    plait::nn::Conv2d model(1, 2, 3);
    const plait::Tensor image = plait::ones({1, 1, 8, 8}), total = plait::ones({1});
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.M | re.S)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "photos/cat").mkdir(parents=True)
    Image.new("RGB", (40, 30)).save(tmp_path / "photos/cat/1.jpg")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_python(page, folder):
    parts = [] if page in ("README.md", "tutorial.md") else [GIVEN, ALSO_GIVEN.get(page, "")]
    for block in blocks(page, "python"):
        is_transcript = block.startswith(">>>")
        parts.append(DOCTEST.format(block) if is_transcript else block)
    source = "\n".join(map(textwrap.dedent, parts))
    if page == "spatial.md":
        (folder / "page.py").write_text(source)
        done = launch(4, folder / "page.py")
        assert done.returncode == 0, done.stderr
    else:
        run_script(source)


@pytest.mark.uninstrumented
def test_cpp(folder):
    includes, functions, calls = ["#include <plait/plait.h>\n"], [], []
    for block in (block for page in PAGES for block in blocks(page, "cpp")):
        if block.startswith("UNARY"):
            assert block.strip() in (ROOT / "include/plait/pointwise_table.h").read_text()
            continue
        includes += re.findall(r"^#include.*\n", block, re.M)
        body, name = re.sub(r"^#include.*\n", "", block, flags=re.M), f"block{len(calls)}"
        if "int main" in body:
            functions.append(f"namespace {name} {{ {body.replace('int main', 'void main')} }}")
        else:
            given = CPP_GIVEN_FOR_RANKS if "Mesh" in body else CPP_GIVEN
            functions.append(f"namespace {name} {{ void main() {{ {given} {{ {body} }} }} }}")
        calls.append(f"{name}::main();")
    (folder / "pages.cpp").write_text(
        "\n".join([*includes, *functions, "int main() {", *calls, "}"])
    )
    command = ["c++", "-std=c++20", f"-I{ROOT}/include", "pages.cpp", "-o", "pages"]
    command += [f"-L{ROOT}/build", f"-Wl,-rpath,{ROOT}/build", "-lplait", "-lplait_vision"]
    subprocess.run(command, check=True)
    done = launch(4, "--no-python", folder / "pages")
    assert done.returncode == 0, done.stderr


def test_links_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}

    for page in PAGES.values():
        for link in re.findall(r"\]\((?!http)(\S+?)\)", page.read_text()):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page, link)
    assert all(f"docs/{name}" in PAGES["README.md"].read_text() for name in list(PAGES)[1:])
