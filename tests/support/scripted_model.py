"""A scripted OpenAI-compatible server on loopback.

    with ScriptedModel(["Hypothesis: ...", error(429, "slow down"), calls(("smoke", {}))]) as model:
        ...  # model.url is the base URL; model.requests holds what was asked

The script is a list of replies, whose last one repeats, or a function from a `Request` to a reply.
A reply is the assistant's text, or a `Response`.
"""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"prompt_tokens": 100, "completion_tokens": 20}


@dataclass
class Request:
    body: dict
    headers: dict
    """By lower-case name."""

    @property
    def prompt(self):
        return "\n".join(message.get("content") or "" for message in self.body["messages"])

    @property
    def last(self):
        return self.body["messages"][-1]["content"]

    @property
    def mode(self):
        return "tools" if "tools" in self.body else "schema" if "response_format" in self.body else "reply"


@dataclass
class Response:
    body: dict | str = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0


HANG = Response(delay=3600)
HANG_UP = Response(status=0)


def says(text, *, finish_reason="stop", usage=USAGE, delay=0, **message):
    message = {"role": "assistant", "content": text, **message}
    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    return Response({"object": "chat.completion", "choices": [choice], "usage": usage}, delay=delay)


def calls(*tools, finish_reason="tool_calls"):
    """Each tool is (name, arguments); arguments given as text are sent as they are."""
    tool_calls = [
        {
            "id": f"call_{number}",
            "type": "function",
            "function": {"name": name, "arguments": given if isinstance(given, str) else json.dumps(given)},
        }
        for number, (name, given) in enumerate(tools)
    ]
    return says(None, finish_reason=finish_reason, tool_calls=tool_calls)


def error(status, message, *, code=None, headers=None):
    return Response({"error": {"message": message, "code": code}}, status, headers or {})


def edit(path, old, new, hypothesis="A change."):
    """A plain-text reply with one SEARCH/REPLACE block."""
    return f"Hypothesis: {hypothesis}\n\n{path}\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n"


class ScriptedModel:
    def __init__(self, script):
        self.requests = []
        self._script = script
        self._lock = threading.Lock()
        self._closing = threading.Event()

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.respond = self._respond
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def _respond(self, request):
        with self._lock:
            number = len(self.requests)
            self.requests.append(request)
        script = self._script
        reply = script(request) if callable(script) else script[min(number, len(script) - 1)]
        response = says(reply) if isinstance(reply, str) else reply
        return HANG_UP if self._closing.wait(response.delay) else response


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        response = self.server.respond(Request(body, headers))
        if response is HANG_UP:
            return
        is_text = isinstance(response.body, str)
        content = (response.body if is_text else json.dumps(response.body)).encode()
        with suppress(ConnectionError):  # the client may have stopped waiting
            self.send_response(response.status)
            self.send_header("Content-Type", "text/html" if is_text else "application/json")
            self.send_header("Content-Length", str(len(content)))
            for name, value in response.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass
