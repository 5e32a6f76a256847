"""The last release, taken from git and installed in an environment of its own."""

import fcntl
import functools
import shutil
import subprocess
import sys

from support.real import CHECKOUT

COMMIT = "dbdf482"
_FOLDER = CHECKOUT / "build/releases" / COMMIT


def _made_once(name, make):
    """Several test processes may ask at once, and one may have been interrupted."""
    _FOLDER.mkdir(parents=True, exist_ok=True)
    folder, stamp = _FOLDER / name, _FOLDER / f"{name}.done"
    with (_FOLDER / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            stamp.touch()
    return folder


@functools.cache
def source():
    def extract(folder):
        archive = subprocess.run(["git", "archive", COMMIT], cwd=CHECKOUT, capture_output=True)
        assert not archive.returncode, f"this needs a clone with {COMMIT} in its history"
        subprocess.run(["tar", "--extract"], input=archive.stdout, cwd=folder, check=True)

    return _made_once("source", extract)


@functools.cache
def python():
    """Its interpreter. The `raftcast` command is beside it."""

    def install(folder):
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        pip = folder / "bin/pip", "install", "--quiet", "--constraint=constraints.txt"
        for_its_tests = "pytest-asyncio", "pytest-timeout", "hypothesis", "gunicorn", "jsonschema"
        extras = *for_its_tests, "openapi-spec-validator", "aetcd", "nats-py"  # And for bench/.
        subprocess.run([*pip, ".", *extras], cwd=source(), check=True)

    return _made_once("venv", install) / "bin/python"


if __name__ == "__main__":
    print(python())
