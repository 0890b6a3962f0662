"""The examples that use several ranks, at small sizes, and a job across two hosts."""

import os
import re
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import plait
from model_kit import UNet, assert_same_training, batches, train
from plait import distributed as dist
from rank_kit import launch, program_for, run_job, run_on_two_hosts

EXAMPLES = Path(__file__).parents[3] / "examples"


def test_the_mosaic_trains_alike_on_one_and_four_ranks(tmp_path):
    rng = np.random.default_rng(0)
    for kind in ("image", "label"):
        (tmp_path / kind).mkdir()
        for index in range(8):
            pixels = rng.integers(0, 256, (16, 16), np.uint8)
            Image.fromarray(pixels).save(tmp_path / kind / f"{index}.png")
    picture, losses = tmp_path / "picture.png", []
    for ranks, *flags in [(1,), (4,), (2, "--compile")]:
        options = ["--steps", 4, "--size", 56, "--picture", picture, *flags]
        done = launch(ranks, EXAMPLES / "spatial_unet.py", tmp_path, *options)
        assert done.returncode == 0, done.stderr
        losses.append([float(loss) for loss in re.findall(r"loss ([\d.]+)", done.stdout)])
    assert len(losses[0]) == 4
    np.testing.assert_allclose(losses[1:], [losses[0]] * 2, atol=5e-3)
    assert Image.open(picture).size == (96, 32)


def test_the_cluster_check():
    done = run_job([sys.executable, EXAMPLES / "check_cluster.py", "--side", "3", "--tile", "64"])
    assert done.stdout.startswith("9 ranks, whose communication matches"), done.stderr


def job_across_hosts():
    networks = [None] * 2
    dist.all_gather_object(networks, os.readlink("/proc/self/ns/net"))
    assert networks[0] != networks[1]
    mesh, outcomes = dist.Mesh(spatial=(2, 1)), []
    for place in (lambda x: x, mesh.split):
        plait.manual_seed(0)
        data = (map(place, batch) for batch in batches("unet", plait.float64, size=2))
        outputs, *rest = train(UNet().double(), data)
        outcomes.append(([mesh.gather(y) for y in outputs], *rest))
    assert_same_training(*outcomes, plait.float64)


# It stands in for ssh.
REMOTE = """#!/bin/sh
shift
exec ip netns exec far unshare --uts sh -c "hostname far; $*"
"""


def test_a_job_across_two_network_namespaces_over_tcp(tmp_path):
    remote = tmp_path / "remote"
    remote.write_text(REMOTE)
    remote.chmod(0o755)
    mpirun = ["mpirun", "--allow-run-as-root", "--host", "10.9.0.1,10.9.0.2", "--bind-to", "none"]
    for setting in [("plm_rsh_agent", remote), ("btl", "tcp,self"), ("pml", "ob1")]:
        mpirun += ["--mca", *setting]
    command = [*mpirun, "-x", "PYTHONPATH", "-x", "OMP_NUM_THREADS=1", sys.executable]
    command += program_for(job_across_hosts)
    done = run_on_two_hosts(command)
    assert (done.returncode, done.stdout.count("passed")) == (0, 2), done.stderr
