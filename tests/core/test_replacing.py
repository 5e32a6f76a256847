"""Whoever could read a file, and nobody else, can read its replacement."""

import os
import struct
import subprocess
import sys

import pytest

from raftcast.core.permissions import Permissions
from raftcast.core.replacing import Candidate, remove_abandoned, replacing

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it sets Linux's attributes")
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="it gives a file away")

ACL = "system.posix_acl_access"
REPLACE = """
import pathlib, sys
from raftcast.core.replacing import replacing
with replacing(pathlib.Path(sys.argv[1])) as file:
    file.write(b"new")
"""


def acl_for(reader):
    """As `setfacl -m u:READER:r` leaves a file of mode 600."""
    entries = [(0x01, 6, -1), (0x02, 4, reader), (0x04, 0, -1), (0x10, 4, -1), (0x20, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *each) for each in entries)


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "app.conf").write_text("old")
    path.chmod(0o640)
    return path


def replace_in_a_user_namespace(path):
    unshare = "unshare", "--user", "--map-root-user"
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("user namespaces are not allowed here")
    subprocess.run([*unshare, sys.executable, "-c", REPLACE, path], check=True)


@as_root
def test_the_owner_the_group_the_acl_and_other_attributes_are_kept(path):
    os.chown(path, 1234, 2345)
    os.setxattr(path, ACL, acl_for(3456))
    os.setxattr(path, "user.label", b"secret")
    with replacing(path) as file:
        file.write(b"new")
    attributes = (ACL, acl_for(3456)), ("user.label", b"secret")
    assert (Permissions.of(path), path.read_text()) == (
        Permissions(0o640, 1234, 2345, attributes),
        "new",
    )


def test_the_folders_default_acl_lets_no_new_reader_in(path):
    os.setxattr(path.parent, "system.posix_acl_default", acl_for(os.getuid()))
    with replacing(path) as file:
        file.write(b"new")
    assert ACL not in os.listxattr(path)


@as_root
def test_a_file_whose_owner_is_unmapped_is_replaced(path):
    os.chown(path, 1234, 2345)
    replace_in_a_user_namespace(path)
    assert (path.read_text(), Permissions.of(path).mode) == ("new", 0o640)


def test_an_acl_that_cannot_be_kept_does_not_become_the_groups_right(path):
    os.setxattr(path, ACL, acl_for(3456))
    replace_in_a_user_namespace(path)
    assert (path.read_text(), Permissions.of(path).mode) == ("new", 0o600)


def test_a_candidate_of_the_longest_name_keeps_the_suffix_and_leaves_nothing(tmp_path):
    with Candidate(tmp_path / ("😀" * 62 + ".yaml")) as candidate, candidate.writing(None):
        assert [each.suffix for each in tmp_path.iterdir()] == [".yaml"]
    assert os.listdir(tmp_path) == []


def test_only_old_candidates_are_taken_for_abandoned(path):
    old, recent = Candidate(path).path, Candidate(path).path
    old.touch(), recent.touch()
    os.utime(old, (0, 0)), os.utime(path, (0, 0))
    remove_abandoned(path.parent)
    assert set(path.parent.iterdir()) == {path, recent}


def test_the_sdk_needs_no_fcntl():
    code = "import sys; sys.modules['fcntl'] = None; import raftcast.client"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
