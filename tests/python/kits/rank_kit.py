"""Runs a test's body on several ranks. As a program, it is one of those ranks."""

import importlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

# A private network with two hosts and a cable between them.
NETWORK = """
set -e
mount -t tmpfs none /run
ip netns add far
ip link add near type veth peer name far netns far
ip address add 10.9.0.1/24 dev near
ip -n far address add 10.9.0.2/24 dev far
for link in lo near; do ip link set $link up; done
for link in lo far; do ip -n far link set $link up; done
exec "$@"
"""
PRIVATE = ["unshare", "--map-root-user", "--net", "--mount"]


def run_job(command, timeout=600, **variables):
    """The finished process. Whatever happens, nothing of the job is left running."""
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | variables,
        start_new_session=True,
    ) as job:
        try:
            output, errors = job.communicate(timeout=timeout)
        finally:
            job.send_signal(signal.SIGTERM)
    return subprocess.CompletedProcess(command, job.returncode, output, errors)


def run_on_two_hosts(command):
    """It runs at 10.9.0.1, and reaches 10.9.0.2 by `ip netns exec far`."""
    path = f"{os.environ['PATH']}:/usr/sbin"
    if (
        not shutil.which("ip", path=path)
        or subprocess.run([*PRIVATE, "true"], check=False).returncode
    ):
        pytest.skip("this system does not let a process make its own network")
    return run_job([*PRIVATE, "sh", "-c", NETWORK, "sh", *command], PATH=path)


def launch(ranks, *arguments, **options):
    command = [sys.executable, "-m", "plait.run", "--nproc-per-node", str(ranks)]
    return run_job([*command, *map(str, arguments)], **options)


def program_for(body, *arguments):
    """The arguments for Python that call `body` with these strings."""
    return [
        str(Path(__file__)),
        sys.modules[body.__module__].__file__,
        body.__name__,
        *map(str, arguments),
    ]


def run_on(ranks, body, *arguments, **options):
    done = launch(ranks, *program_for(body, *arguments), **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(path):
    """Lets a rank wait for another without communicating."""
    while not Path(path).exists():
        time.sleep(0.01)


def on_ranks(*counts):
    def decorate(body):
        @pytest.mark.parametrize("ranks", counts)
        def test(ranks):
            assert run_on(ranks, body).count("passed") == ranks

        test.body = body
        return test

    return decorate


if __name__ == "__main__":
    module = Path(sys.argv[1])
    sys.path.insert(0, str(module.parent))
    function = getattr(importlib.import_module(module.stem), sys.argv[2])
    getattr(function, "body", function)(*sys.argv[3:])
    print("passed")
