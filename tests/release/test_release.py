"""Each way of installing, in a new environment outside the checkout."""

import os
import re
import signal
import subprocess
import sys
import tomllib
import urllib.request
import zipfile

import pytest

from raftcast.cli.layout import DEFAULT_BASE_PORT, local_nodes
from raftcast.cli.local_cluster import check_ports

from support.manual import examples
from support.real import CHECKOUT, copy_checkout, free_nodes
from support.shell import user_variables

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]

PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
CONSTRAINTS = CHECKOUT / "constraints.txt"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, env=user_variables(), **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of what the checkout would commit."""
    clone = copy_checkout(tmp_path_factory.mktemp("clone"))
    git = "git", "-c", "user.name=Test", "-c", "user.email=test@example.com"
    for arguments in (["init"], ["add", "."], ["commit", "--message=A release"]):
        run(*git, *arguments, cwd=clone)
    return clone


@pytest.fixture(scope="module")
def sources(clone):
    run(sys.executable, "-P", "-m", "build", cwd=clone)
    (wheel,), (sdist,) = clone.glob("dist/*.whl"), clone.glob("dist/*.tar.gz")
    return {"wheel": wheel, "sdist": sdist, "git": f"git+{clone.as_uri()}"}


def install(folder, *arguments):
    run(sys.executable, "-m", "venv", folder / "venv")
    run(folder / "venv/bin/pip", "install", *arguments)
    return folder / "venv/bin"


def check_demo_and_page(programs, folder):
    assert "Killed the leader" in run(programs / "raftcast", "demo", cwd=folder)
    (node,) = free_nodes(1)
    command = [programs / "raftcast", "dev", "--nodes=1", f"--port={node.grpc.port - 1}"]
    served = {"": "page/index.html", "v1/openapi.json": "openapi.json"}
    for file in CHECKOUT.glob("server/http/page/**/*.*s"):
        name = file.relative_to(CHECKOUT / "server/http").as_posix()
        served[name] = name
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as dev:
        try:
            assert any("raftcast publish" in line for line in dev.stdout)
            for route, name in served.items():
                with urllib.request.urlopen(f"http://{node.http}/{route}") as answer:
                    assert answer.read() == (CHECKOUT / "server/http" / name).read_bytes()
        finally:
            dev.terminate()


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_the_demo_passes_and_the_page_is_served(sources, tmp_path, source):
    programs = install(tmp_path, "--constraint", CONSTRAINTS, sources[source])
    check_demo_and_page(programs, tmp_path)


def test_the_wheel_has_the_licence_and_every_package_and_nothing_else(sources):
    names = zipfile.ZipFile(sources["wheel"]).namelist()
    packages = {name.split("/")[1] for name in names if name.startswith("raftcast/")}
    assert packages == {marker.parent.name for marker in CHECKOUT.glob("*/__init__.py")}
    assert any(name.endswith("licenses/LICENSE") for name in names)


@pytest.fixture(scope="module")
def lowest(sources, tmp_path_factory):
    """The programs of an environment with the lowest version allowed of each dependency."""
    project = PROJECT["project"]
    allowed = project["dependencies"] + project["optional-dependencies"]["mcp"]
    plugins = "pytest-asyncio", "pytest-timeout", "pytest-xdist"
    tools = "gunicorn", "hypothesis", "openapi-spec-validator", *plugins
    exact = [each.replace(">=", "==") for each in allowed]
    return install(tmp_path_factory.mktemp("lowest"), sources["wheel"], *exact, *tools)


def run_tests(programs, *paths):
    options = "-p", "no:cacheprovider", "--numprocesses=2", "--dist=worksteal"
    run(programs / "pytest", *options, *paths, cwd=CHECKOUT / "tests")


def test_the_sdks_tests_pass_at_the_lowest_versions(lowest):
    run_tests(lowest, "client")


def test_the_node_and_the_commands_work_at_the_lowest_versions(lowest, tmp_path):
    check_demo_and_page(lowest, tmp_path)
    transports = "grpc_and_http", "http_standards", "rest", "websocket"
    server = [f"server/test_{name}.py" for name in transports]
    commands = "cli/test_commands.py", "cli/test_mcp.py"
    run_tests(lowest, *commands, "compatibility", "files/test_reading.py", *server)


def test_a_users_type_checker_sees_the_sdk(lowest, tmp_path):
    program = (CHECKOUT / "examples/two_agents.py").read_text()
    (tmp_path / "program.py").write_text(program + 'AsyncClient([], timeout="soon")\n')
    checker = [sys.executable, "-m", "mypy", "--strict", f"--python-executable={lowest}/python"]
    checked = subprocess.run([*checker, "program.py"], cwd=tmp_path, capture_output=True, text=True)
    assert re.findall(r"error: (Argument \S+|.*)", checked.stdout) == ['Argument "timeout"']


def test_the_readmes_first_command_starts_a_cluster_in_a_fresh_clone(clone):
    check_ports(local_nodes(3, DEFAULT_BASE_PORT))
    (example,) = examples("test-release")
    options = {"stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(example.code, shell=True, cwd=clone, **options) as make:
        try:
            assert any("raftcast publish" in line for line in make.stdout)
            assert "3 of 3" in run(clone / ".venv/bin/raftcast", "status")
        finally:
            os.killpg(make.pid, signal.SIGINT)
