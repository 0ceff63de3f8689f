"""Serves a set of tools over MCP, on loopback and to the holder of one token."""

import logging
import secrets
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

import anyio
import anyio.to_thread
import uvicorn
from mcp import types
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from pydantic import AnyHttpUrl

from trialforge.agents.command.coding_agents import SERVER_NAME, ToolServer

Call = Callable[[str, dict[str, Any]], str]
_HEARTBEAT_SECONDS = 15


class _OneToken:
    def __init__(self, token: str) -> None:
        self._token = token

    async def verify_token(self, token: str) -> AccessToken | None:
        matches = secrets.compare_digest(token.encode(), self._token.encode())
        return AccessToken(token=token, client_id="specialist", scopes=[]) if matches else None


def _server(definitions: Sequence[dict[str, Any]], call: Call) -> Server[Any]:
    tools = [
        types.Tool(name=tool["name"], description=tool["description"], input_schema=tool["parameters"])
        for tool in definitions
    ]

    async def list_tools(_context: ServerRequestContext[Any], _page: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools)

    async def call_tool(
        context: ServerRequestContext[Any], asked: types.CallToolRequestParams
    ) -> types.CallToolResult:
        async def heartbeat() -> None:
            """A trial can take hours, and clients give up on a call that stays silent."""
            for beat in count(1):
                await anyio.sleep(_HEARTBEAT_SECONDS)
                await context.session.report_progress(beat)

        async with anyio.create_task_group() as group:
            group.start_soon(heartbeat)
            text = await anyio.to_thread.run_sync(call, asked.name, asked.arguments or {})
            group.cancel_scope.cancel()
        return types.CallToolResult(content=[types.TextContent(type="text", text=text)])

    return Server(SERVER_NAME, on_list_tools=list_tools, on_call_tool=call_tool)


@contextmanager
def serving(definitions: Sequence[dict[str, Any]], call: Call) -> Iterator[ToolServer]:
    """`call` runs in a thread of the server, and must not raise."""
    logging.getLogger("mcp").setLevel(logging.CRITICAL)  # it logs each request, and each client that leaves
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, token = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", secrets.token_hex(24)
        app = _server(definitions, call).streamable_http_app(
            stateless_http=True,
            auth=AuthSettings(issuer_url=AnyHttpUrl(url), resource_server_url=None),
            token_verifier=_OneToken(token),
        )
        config = uvicorn.Config(
            app, log_config=None, log_level="critical", ws="none", timeout_graceful_shutdown=1
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), name="mcp", daemon=True)
        thread.start()
        try:
            yield ToolServer(url, token)
        finally:
            server.should_exit = True
            thread.join()
