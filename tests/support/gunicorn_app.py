"""A web application, as a Flask or Django developer would use the blocking client in one."""

import functools
import json
import os

from raftcast.client import Client

client = Client(os.environ["ENDPOINTS"])


@functools.cache
def config():
    return client.mirror("test", os.environ["BRANCH"]).open()


if os.environ.get("USE_AT_IMPORT"):
    config()


def application(_request, start_response):
    try:
        answer = {"value": config()["value"]}
    except RuntimeError as error:
        answer = {"error": str(error)}
    start_response("200 OK", [("Content-Type", "application/json")])
    return [json.dumps(answer | {"pid": os.getpid()}).encode()]
