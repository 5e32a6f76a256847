"""ETags, and the headers that give them back (RFC 9110, section 13)."""

import re

from aiohttp import web

from raftcast.core.errors import Conflict, ValidationError

Tag = tuple[str, int]  # An epoch and a version. A bare number has no epoch.

# A weak one counts, since a proxy that compresses makes ours weak.
_VERSION_TAG = re.compile(r'(?:W/)?("?)(?:(?P<epoch>\w{1,64})-)?(?P<version>[0-9]{1,18})\1', re.A)
_ANY_TAG = re.compile(r'(?:W/)?"[^"]*"')
_LIST_ITEM = re.compile(r'(?:"[^"]*"|[^,\s])+')
_MOST_TAGS = 16


def version_tag(epoch: str, version: int) -> str:
    """An ETag's text, and an event's id."""
    return f"{epoch}-{version}"


def parse_tag(header: str, text: str) -> Tag:
    if not (match := _VERSION_TAG.fullmatch(text.strip())):
        raise ValidationError(f"{header} must be one EPOCH-VERSION, or a version number")
    return match["epoch"] or "", int(match["version"])


def write_conditions(request: web.Request) -> list[Tag]:
    """A write needs one of these to hold, if there are any. They are in rising order."""
    if "If-None-Match" in request.headers:
        if request.headers.getall("If-None-Match") != ["*"] or "If-Match" in request.headers:
            raise ValidationError("a write takes If-Match, or else If-None-Match: *")
        return [("", 0)]
    if request.headers.get("If-Match") == "*":
        raise ValidationError("a write's If-Match must name versions: get the ETag first")
    return _if_match(request)


def require_match(request: web.Request, epoch: str, version: int) -> None:
    """For a read of a document that exists."""
    tags = [] if request.headers.get("If-Match") == "*" else _if_match(request)
    if tags and not {(epoch, version), ("", version)}.intersection(tags):
        raise Conflict(f"the document is at {version_tag(epoch, version)}")


def _if_match(request: web.Request) -> list[Tag]:
    if "If-Match" not in request.headers:
        return []
    items = _LIST_ITEM.findall(",".join(request.headers.getall("If-Match")))
    if not 1 <= len(items) <= _MOST_TAGS:
        raise ValidationError(f"If-Match must have from 1 to {_MOST_TAGS} ETags")
    ours = [e for e in items if _VERSION_TAG.fullmatch(e) or not _ANY_TAG.fullmatch(e)]
    if not ours:
        raise Conflict("If-Match has no ETag that this cluster has given")
    return sorted({parse_tag("each of If-Match", each) for each in ours}, key=lambda tag: tag[::-1])
