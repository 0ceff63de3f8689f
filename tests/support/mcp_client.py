"""A `command` specialist that is the MCP SDK's own client. Its arguments are a plan and a file for what it hears.

The plan is a JSON list of tool calls, as [name, arguments], and of shell commands.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import anyio
import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


async def follow(plan):
    url, token = os.environ["TRIAL_MCP_URL"], os.environ["TRIAL_MCP_TOKEN"]
    heard = {"without_token": httpx2.post(url, json={}).status_code, "results": []}
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=120) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        heard["tools"] = [tool.name for tool in (await client.list_tools()).tools]
        for step in plan:
            if isinstance(step, str):
                heard["results"].append(subprocess.check_output(step, shell=True, text=True))
            else:
                heard["results"].append((await client.call_tool(*step)).content[0].text)
    return heard


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(anyio.run(follow, json.loads(sys.argv[1]))))
