"""An HTTP client that holds every request and answer against the OpenAPI description."""

import json
import re
from importlib import resources
from typing import Any, NamedTuple

import aiohttp
import jsonschema

OPENAPI = json.loads((resources.files("raftcast.server.http") / "openapi.json").read_text())


class Answer(NamedTuple):
    status: int
    body: Any
    headers: Any


def resolved(part):
    """With references followed, and no undescribed field allowed."""
    if isinstance(part, list):
        return [resolved(item) for item in part]
    if not isinstance(part, dict):
        return part
    if "$ref" in part:
        _, _, kind, name = part["$ref"].split("/")
        return resolved(OPENAPI["components"][kind][name])
    closed = {"additionalProperties": False} if "properties" in part else {}
    return {key: resolved(value) for key, value in part.items()} | closed


PATHS = resolved(OPENAPI["paths"])


def operation_of(method, path):
    (template,) = [each for each in PATHS if re.fullmatch(re.sub(r"{\w+}", "[^/]+", each), path)]
    return PATHS[template][method.lower()]


class Rest:
    def __init__(self, cluster, node, token=None):
        self.url = f"http://{cluster.nodes[node].http}"
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}

    def open(self, method, path, headers=None, **options):
        return aiohttp.request(
            method, self.url + path, headers=self.headers | (headers or {}), **options
        )

    async def call(self, method, path, body=None, headers=None, **query):
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        async with self.open(method, path, headers, data=data, params=query) as response:
            is_json = response.content_type == "application/json" and method != "HEAD"
            answer = Answer(
                response.status, await response.json() if is_json else None, response.headers
            )
        operation = operation_of(method, path)
        described = operation["responses"].get(
            str(answer.status), operation["responses"]["default"]
        )
        if answer.status < 400:
            assert described is not operation["responses"]["default"]
            assert {*query, *(headers or ())} <= {
                p["name"] for p in operation.get("parameters", ())
            }
            assert all(name in answer.headers for name in described.get("headers", ()))
            if body is not None:
                schema = operation["requestBody"]["content"]["application/json"]["schema"]
                jsonschema.validate(json.loads(data), schema)
        if is_json:
            jsonschema.validate(answer.body, described["content"]["application/json"]["schema"])
        return answer

    async def get(self, path, headers=None, **query):
        return await self.call("GET", path, None, headers, **query)

    async def post(self, path, body, headers=None):
        return await self.call("POST", path, body, headers)


async def next_event(response):
    lines = (await response.content.readuntil(b"\n\n")).decode().split("\n")[:-2]
    fields = dict(line.split(": ", 1) for line in lines)
    return fields["event"], fields.get("id"), json.loads(fields["data"])
