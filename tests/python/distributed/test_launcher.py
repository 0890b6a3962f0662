"""`plait.run` as a stand-in for `torchrun`."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from plait import run
from rank_kit import free_port, run_on_two_hosts

SUM_OF_RANKS = """
import os, plait, plait.distributed as dist
x = plait.tensor(dist.get_rank())
dist.all_reduce(x)
assert dist.is_torchelastic_launched() and dist.get_backend() == "gloo"
names = "RANK LOCAL_RANK GROUP_RANK ROLE_RANK WORLD_SIZE GROUP_WORLD_SIZE TORCHELASTIC_RUN_ID"
os.write(1, f"{x.item()} {' '.join(os.environ[name] for name in names.split())}\\n".encode())
"""


def shell(script, *options):
    run.main([*options, "--monitor-interval", "0.01", "--no-python", "sh", "-c", script])


def test_two_launchers_make_one_job_without_mpirun(tmp_path):
    (tmp_path / "sum.py").write_text(SUM_OF_RANKS)
    command = [sys.executable, "-m", "plait.run", "--nnodes=2:2", "--nproc_per_node=2"]
    command += [f"--rdzv-endpoint=localhost:{free_port()}", "--rdzv_id=job"]
    hosts = [
        subprocess.Popen(
            [*command, f"--node-rank={host}", tmp_path / "sum.py"],
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"PATH": ""},
        )
        for host in (1, 0)
    ]
    try:
        lines = "".join(host.communicate(timeout=120)[0] for host in hosts).splitlines()
    finally:
        for host in hosts:
            host.terminate()
    assert [host.returncode for host in hosts] == [0, 0]
    assert sorted(lines) == [f"6 {r} {r % 2} {r // 2} {r} 4 2 job" for r in range(4)]


def test_a_job_across_two_network_namespaces(tmp_path):
    (tmp_path / "sum.py").write_text(SUM_OF_RANKS)
    host = f"{sys.executable} -m plait.run --nnodes 2 --nproc-per-node 2 --master-addr 10.9.0.1"
    near, far = (f"{host} --node-rank {number} {tmp_path}/sum.py" for number in range(2))
    done = run_on_two_hosts(["sh", "-c", f"ip netns exec far {far} & {near} && wait $!"])
    assert done.returncode == 0, done.stderr
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["6"] * 4


@pytest.mark.parametrize("transport", ["mpi", "sockets"])
def test_variables_and_restarts(transport, tmp_path):
    names = "RANK ROLE_RANK LOCAL_WORLD_SIZE ROLE_WORLD_SIZE MASTER_ADDR MASTER_PORT ROLE_NAME"
    values = " ".join(f"${name}" for name in names.split())
    script = f"test $TORCHELASTIC_RESTART_COUNT = 1 && echo {values} > {tmp_path}/$LOCAL_RANK"
    options = "--nproc-per-node 2 --master_port 1234 --role r --max-restarts 1 --transport"
    shell(script, *options.split(), transport)
    for rank in "01":
        assert (tmp_path / rank).read_text() == f"{rank} {rank} 2 2 127.0.0.1 1234 r\n"


def test_a_failure_or_a_signal_ends_even_ranks_that_ignore_it(tmp_path):
    options = ["--nproc-per-node=2", "--transport=sockets", "--shutdown-timeout=0.1"]
    stubborn = f"trap '' TERM; echo $$ > {tmp_path}/new; mv {tmp_path}/new {tmp_path}/pid"
    for deed, error, message in [
        ("exit 3", run.ChildFailedError, "rank 1 exits with status 3"),
        ("kill -TERM $PPID", run.SignalException, "got SIGTERM"),
    ]:
        second = f"until test -f {tmp_path}/pid; do sleep 0.01; done; {deed}"
        with pytest.raises(error, match=message):
            shell(f"if test $RANK = 0; then {stubborn}; sleep 1000; else {second}; fi", *options)
        assert not Path("/proc", (tmp_path / "pid").read_text().strip()).exists()
        (tmp_path / "pid").unlink()
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_a_namespace_filled_as_accelerate_does(tmp_path):
    given = ["--training_script", "touch", "--training_script_args", ["unused"]]
    args, _ = run.get_args_parser().parse_known_args(given)
    vars(args).update(nproc_per_node="1", master_port="29500", no_python=True, transport="sockets")
    vars(args).update(training_script="touch", training_script_args=[str(tmp_path / "ran")])
    run.run(args)
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--nnodes 1:4", "a fixed --nnodes"),
        ("--nproc-per-node 0", "a positive --nproc-per-node"),
        ("--nnodes 2 --node_rank 2", "a --node-rank below 2"),
        ("--nnodes 2 --rdzv-backend c10d", "a --node-rank, as"),
        ("--nnodes 2 --max-restarts 1", "one host with --max-restarts"),
        ("--nnodes 2 --standalone", "one host with --standalone"),
        ("--nnodes 2 --transport mpi", "one host for MPI"),
        ("--rdzv-backend etcd", "static or c10d"),
        ("--master-port 70000", "a port from 1 to 65535"),
        ("--tee 3", "expected no --tee, but got '3'"),
        ("--run_path", "expected no --run-path"),
        ("-m", "either --module or --no-python"),
    ],
)
def test_what_cannot_be_honoured_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        shell("true", *options.split())
