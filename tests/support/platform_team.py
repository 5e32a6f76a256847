"""A platform team's work under faults: files, schemas, promotions, redactions and watch_all.

Each job is a generator. It yields a request, which is retried until it is answered, and is sent the
answer or the refusal. So the simulator and real clusters run the same jobs.
"""

import itertools
import json
from dataclasses import dataclass, field

from raftcast.core.errors import RaftcastError, ValidationError
from raftcast.protos import watch_pb2 as pb

PROJECT = "team"
PAIR = f"{PROJECT}/left", f"{PROJECT}/right"
_SCHEMA = json.dumps({"properties": {"n": {"minimum": 0}}})


@dataclass
class Following:
    """A watch_all from one snapshot, with its resumes. A version is a name and a number."""

    position: int
    snapshot: list = field(default_factory=list)
    is_loaded: bool = False
    notices: list = field(default_factory=list)  # Each is a list of versions.
    is_current: bool = True  # Until it is told of a gap.


@dataclass
class Record:
    files: dict = field(default_factory=dict)  # Each acknowledged version's text.
    reads: list = field(default_factory=list)  # A version, its file and its data.
    pairs: list = field(default_factory=list)  # The comment of each acknowledged publish_many.
    followings: list = field(default_factory=list)
    redacted: list = field(default_factory=list)
    traces: list = field(default_factory=list)  # Files that had a secret which they must not.
    changes: dict = field(default_factory=dict)  # At the end, by version.
    order: list = field(default_factory=list)  # At the end, positions with their versions.


def file_text(number, password):
    return f"\ufeff# take {number}\r\npassword:   {password}\r\nn: {number}"


def traces_in(folder, secret):
    found = []
    for path in folder.glob("*"):
        try:
            found += [f"{folder.name}/{path.name}"] * (secret.encode() in path.read_bytes())
        except FileNotFoundError:  # A running node has just replaced it.
            continue
    return found


def _accepted(answer):
    assert not isinstance(answer, RaftcastError), answer
    return answer


def _expect(answer, is_valid):
    assert isinstance(answer, ValidationError) != is_valid, answer
    return is_valid and _accepted(answer)


class Platform:
    def __init__(self, record, rng):
        self.record, self._rng, self._numbers = record, rng, itertools.count(1)

    def _write(self, kind, **fields):
        return kind(idempotency_key=f"p{next(self._numbers)}", **fields)

    def set_up(self):
        """One of the other load's documents gets a schema too, which all of its writes pass."""
        for pattern in (f"{PROJECT}/*", "shop/test"):
            _accepted((yield self._write(pb.SetSchemaRequest, pattern=pattern, schema=_SCHEMA)))

    def any_job(self):
        return self._rng.choice([self._release, self._change_pair, self._change_a_schema])()

    def _publish_file(self, branch, password, is_valid=True):
        text = file_text(next(self._numbers) * (1 if is_valid else -1), password)
        write = {"project": PROJECT, "branch": branch, "file": {"text": text, "format": "yaml"}}
        if self._rng.random() < 0.3:
            _expect((yield pb.CheckRequest(writes=[write])), is_valid)
        if answer := _expect((yield self._write(pb.PublishRequest, **write)), is_valid):
            self.record.files[f"{PROJECT}/{branch}", answer.version] = text
        return answer and answer.version

    def _promote(self, source, version, target):
        sides = {"from_project": PROJECT, "from_branch": source, "project": PROJECT}
        answer = yield self._write(pb.PromoteRequest, version=version, branch=target, **sides)
        files = self.record.files
        files[f"{PROJECT}/{target}", _accepted(answer).version] = files[
            f"{PROJECT}/{source}", version
        ]

    def _release(self):
        if version := (yield from self._publish_file("staging", "none", self._rng.random() < 0.7)):
            yield from self._promote("staging", version, "prod")
            read = _accepted((yield pb.GetRequest(project=PROJECT, branch="prod")))
            self.record.reads.append(
                ((f"{PROJECT}/prod", read.version), read.file.text, dict(read.data))
            )

    def _change_pair(self):
        number, is_valid = next(self._numbers), self._rng.random() < 0.7
        writes = [
            {"project": PROJECT, "branch": branch, "set": {"n": str(value)}}
            for branch, value in (("left", number), ("right", number if is_valid else -1))
        ]
        request = self._write(pb.PublishManyRequest, writes=writes, comment=str(number))
        if _expect((yield request), is_valid):
            self.record.pairs.append(request.comment)

    def _change_a_schema(self):
        pattern = f"{PROJECT}/*{next(self._numbers)}*"
        answer = yield self._write(pb.SetSchemaRequest, pattern=pattern, schema=_SCHEMA)
        assert not _accepted(answer).violations
        listed = _accepted((yield pb.ListSchemasRequest(prefix=pattern)))
        assert [each.pattern for each in listed.schemas] == [pattern]
        _accepted((yield self._write(pb.DeleteSchemaRequest, pattern=pattern)))

    def leak(self, folders, retries):
        """One at a time. A copy of a write that was given up may yet bring its secret to a log."""
        secret, retries_before = f"secret-{next(self._numbers)}-", retries()
        for password in (secret, "changed"):
            version = yield from self._publish_file("leaky", password)
            yield from self._promote("leaky", version, "copy")
        is_sent_once = retries() == retries_before
        for branch in ("leaky", "copy"):
            request = self._write(pb.RedactRequest, project=PROJECT, branch=branch, key="password")
            answer = _accepted((yield request))
        self.record.redacted.append(secret)
        for name in folders.keys() - answer.pending_nodes if is_sent_once else ():
            self.record.traces += traces_in(folders[name], secret)


class Follower:
    """Takes the responses of watch_all, and says how to open it again."""

    def __init__(self, record):
        self._followings, self._cursor = record.followings, None

    def request(self):
        start = {"after": self._cursor} if self._cursor else {"snapshot": True}
        return pb.WatchAllRequest(prefix=f"{PROJECT}/", **start)

    def take(self, response):
        notice = getattr(response, kind := response.WhichOneof("kind"))
        if kind == "watching" and not self._cursor:
            self._followings.append(Following(int(notice.cursor.split("-")[1])))
        following = self._followings[-1]
        following.is_loaded |= kind == "loaded"
        if kind == "snapshot":
            following.snapshot += [(_name(each), each.chunk.version) for each in notice.chunks]
            notice = notice.chunks[-1]
        elif kind == "changes":
            following.notices.append(
                [(_name(each), each.change.version) for each in notice.changes]
            )
        self._cursor = notice.cursor
        if kind == "snapshot_required":
            assert "redacted" in notice.reason, notice
            following.is_current, self._cursor = False, None


def _name(message):
    return f"{message.project}/{message.branch}"
