"""The public images. Where no registry answers, stand-ins are built from Debian's packages."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import pytest

_PYTHON_VERSION = "3.11"  # Bookworm's.


def _succeeds(*command):
    return subprocess.run(command, capture_output=True, timeout=300).returncode == 0


def prometheus_image(base):
    """Return the value for PROMETHEUS_IMAGE. `base` is the stand-in base image, if one is used."""
    if not base:
        return ""
    program = shutil.which("prometheus") or pytest.fail("the stand-in needs Debian's prometheus")
    tag = f"{base}-prometheus"
    recipe = f'FROM {base}\nCOPY prometheus /usr/bin/\nENTRYPOINT ["prometheus"]\n'
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(program, folder)
        Path(folder, "Dockerfile").write_text(recipe)
        assert _succeeds("docker", "build", "--tag", tag, folder)
    return tag


def base_image(checkout):
    """Return the value for BASE_IMAGE, or None where the Dockerfile's own default can be had."""
    constraints = checkout / "constraints.txt"
    recipe = constraints.read_bytes() + Path(__file__).read_bytes()
    stand_in = f"raftcast-stand-in:{hashlib.sha256(recipe).hexdigest()[:12]}"
    if _succeeds("docker", "image", "inspect", stand_in):
        return stand_in
    default = (checkout / "Dockerfile").read_text().splitlines()[0].partition("=")[2]
    if _succeeds("docker", "image", "inspect", default) or _succeeds("docker", "pull", default):
        return None
    if os.geteuid() or not shutil.which("debootstrap"):
        pytest.fail(f"{default} cannot be pulled, and a stand-in needs root and debootstrap")
    with tempfile.TemporaryDirectory() as folder:
        _build(Path(folder) / "root", checkout, stand_in)
    return stand_in


def _build(root, checkout, tag):
    def run(*command):
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=1200)

    project = tomllib.loads((checkout / "pyproject.toml").read_text())
    needed = [*project["build-system"]["requires"], *project["project"]["dependencies"], "wheel"]
    source_only = [each for each in needed if each.startswith("pysyncobj")]
    wheels = [each for each in needed if each not in source_only]
    download = sys.executable, "-m", "pip", "download", "--dest", root / "wheels"
    run(*download, "--no-deps", *source_only)
    run(
        *(*download, "--constraint", checkout / "constraints.txt"),
        *("--python-version", _PYTHON_VERSION, "--only-binary=:all:", *wheels),
    )
    run("debootstrap", "--variant=minbase", "--include=python3-venv,openssl", "bookworm", root)
    run("chroot", root, "/usr/bin/python3", "-m", "venv", "/usr/local")
    shutil.rmtree(root / "var/cache/apt/archives")
    run("tar", "--create", "--file", root.with_suffix(".tar"), "--directory", root, ".")
    environment = "ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels"
    run("docker", "import", "--change", environment, root.with_suffix(".tar"), tag)
