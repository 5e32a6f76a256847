"""Questions to a running Prometheus."""

import contextlib

import aiohttp

from support.real import until


async def query(address, expression):
    """The labels of each series in the answer: none, while it is starting."""
    with contextlib.suppress(aiohttp.ClientError):
        url = f"http://{address}/api/v1/query"
        async with aiohttp.request("GET", url, params={"query": expression}) as response:
            return [series["metric"] for series in (await response.json())["data"]["result"]]
    return []


async def until_true(address, expression):
    return await until(lambda: query(address, expression), 90, pause=0.3)
