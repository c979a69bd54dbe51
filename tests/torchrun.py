"""Real torchrun agents, ended with their ranks whatever the test does."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil

ENVIRONMENT = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": "1"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def python(*arguments, cwd=None, env=None, prefix=()):
    """The process's standard output and error are one pipe."""
    process = subprocess.Popen(
        [*prefix, sys.executable, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, **ENVIRONMENT, **(env or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    try:
        yield process
    finally:
        if process.poll() is None:
            for child in psutil.Process(process.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    child.kill()
            process.kill()
        process.wait()
        process.stdout.close()


def agent(*arguments, port, address="127.0.0.1", **options):
    meeting = f"--master-addr={address}", f"--master-port={port}"
    return python("-m", "torch.distributed.run", *meeting, *arguments, **options)


def finish(process, code=0):
    output, _ = process.communicate()
    assert process.returncode == code, output
    return output
