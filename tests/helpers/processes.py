"""Helpers for tests that start subprocesses or a local Ray cluster."""

import ipaddress
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil


def filter_running_processes(processes):
    def is_running(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if is_running(process)]


def wait_until(condition):
    """Poll `condition()` and return its first truthy value. The timeout is 300 s."""
    for _ in range(3_000):
        if value := condition():
            return value
        time.sleep(0.1)
    raise AssertionError(f"{condition} was still false after 300 s")


def is_loopback(ip):
    address = ipaddress.ip_address(ip)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


@contextmanager
def create_ray_environment():
    """Yield the variables that keep Ray's token and session files in a temporary directory."""
    # Not `tmp_path`, which is too long for Ray's Unix sockets.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        # Without this file, the head node sends requests to cloud metadata addresses.
        Path(directory, "ray_bootstrap_config.yaml").write_text("{}")
        yield dict.fromkeys(("HOME", "USERPROFILE", "RAY_TMPDIR"), directory)
