"""Keeps a busy SQLite database from failing a request of Prefect's UI.

Prefect begins most transactions as a reader. If another one writes before it turns into a writer, SQLite refuses
at once, whatever its timeout, and the server answers 503. Prefect's client then asks again, but its UI does not.
Here such a request is made again with the write lock taken first, for which SQLite does wait.
"""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from http import HTTPStatus
from typing import Any

from prefect.server.database.configurations import AioSqliteConfiguration
from prefect.server.database.dependencies import set_database_config
from prefect.settings import PREFECT_API_DATABASE_CONNECTION_URL
from starlette.types import ASGIApp, Message, Receive, Scope, Send

ATTEMPTS = 3
_locks_first = ContextVar("locks_first", default=False)


class _Sqlite(AioSqliteConfiguration):
    @asynccontextmanager
    async def begin_transaction(
        self, session: Any, with_for_update: bool = False
    ) -> AsyncGenerator[Any, None]:
        async with super().begin_transaction(session, with_for_update or _locks_first.get()) as transaction:
            yield transaction


def configure_database() -> None:
    """Call it before Prefect's app is made."""
    if (url := PREFECT_API_DATABASE_CONNECTION_URL.value()).startswith("sqlite"):
        set_database_config(_Sqlite(connection_url=url))


async def answer_when_free(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    received: list[Message] = []

    async def attempt(*, last: bool) -> bool:
        replayed, busy = iter(received.copy()), False

        async def receive_again() -> Message:
            if (message := next(replayed, None)) is None:
                received.append(message := await receive())
            return message

        async def send_unless_busy(message: Message) -> None:
            nonlocal busy
            busy |= message.get("status") == HTTPStatus.SERVICE_UNAVAILABLE and not last
            if not busy:
                await send(message)

        try:
            await app(dict(scope), receive_again, send_unless_busy)
        except Exception:  # Starlette raises an error again once its handler has answered
            if not busy:
                raise
        return not busy

    for number in range(1, ATTEMPTS + 1):
        token = _locks_first.set(number > 1)
        try:
            if await attempt(last=number == ATTEMPTS):
                return
        finally:
            _locks_first.reset(token)
