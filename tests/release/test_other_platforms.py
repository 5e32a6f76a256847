"""Windows, as far as Linux can stand in for it, and the protos for other languages."""

import os
import re
import subprocess
import sys
import tomllib

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from packaging.requirements import Requirement

from support.real import CHECKOUT, assert_one_line

pytestmark = [pytest.mark.long, pytest.mark.timeout(600)]


def test_all_that_windows_needs_has_a_wheel_for_it(tmp_path):
    """pip would judge the markers by this machine, so they are applied here."""
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    needed = [
        f"{each.name}{each.specifier}"
        for each in map(Requirement, project["dependencies"])
        if not each.marker or each.marker.evaluate({"sys_platform": "win32"})
    ]
    options = "--platform=win_amd64", "--only-binary=:all:", f"--dest={tmp_path}", "--quiet"
    subprocess.run([sys.executable, "-m", "pip", "download", *options, *needed], check=True)
    assert list(tmp_path.glob("grpcio-*win_amd64.whl"))


def test_the_client_commands_need_nothing_that_windows_lacks(shared, doc, room, tmp_path):
    def run(*arguments):
        command = sys.executable, CHECKOUT / "tests/support/like_windows.py", *arguments
        variables = os.environ | {"RAFTCAST_ENDPOINTS": ",".join(shared.endpoints())}
        variables["PYTHONSAFEPATH"] = "1"
        return subprocess.run(command, capture_output=True, text=True, env=variables, cwd=tmp_path)

    name = "/".join(doc)
    for arguments in (
        ["import"],
        ["publish", name, "a=1"],
        ["mirror", name, "app.json", "--once"],
        ["send", room, "hello", "--queue=q"],
        ["backup", "cluster.backup"],
        ["status"],
    ):
        assert (done := run(*arguments)).returncode == 0, done.stderr
    assert '"a"' in (tmp_path / "app.json").read_text()
    for arguments in (["dev"], ["lock", "x", "--", "true"]):
        assert_one_line(run(*arguments), "needs Linux or macOS")
    hooked = run("mirror", name, "other.json", "--once", "--check=true")
    assert_one_line(hooked, "needs Linux or macOS")


def test_the_manuals_protoc_command_works_and_every_file_names_its_go_package(tmp_path):
    (arguments,) = re.findall(r"`protoc (-I.*?)`", (CHECKOUT / "docs/watch.md").read_text())
    arguments = arguments.replace("=build", f"={tmp_path} -o{tmp_path}/descriptors")
    rule = f"manual: build/generated ; $(PROTOC) {arguments}"
    subprocess.run(
        ["make", "--file=Makefile", "--file=-", "manual"],
        input=rule.encode(),
        cwd=CHECKOUT,
        check=True,
    )
    assert (tmp_path / "raftcast/protos/session_pb2.py").exists()
    files = FileDescriptorSet.FromString((tmp_path / "descriptors").read_bytes()).file
    assert [file.name for file in files if not file.options.go_package] == []
