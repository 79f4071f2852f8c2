"""A loopback server that speaks the OpenAI, Anthropic and Ollama chat protocols, and misbehaves on demand."""

import json
import random
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from careb.core.sampling import sample

PATHS = {"/v1/chat/completions": "openai", "/v1/messages": "anthropic", "/api/chat": "ollama"}
PATHS["/openai/v1/chat/completions"] = "openai"  # Azure and Groq
PATHS["/v1/responses"] = "responses"  # A test gives its replies, as `Raw`.
_FINISH = {
    "openai": {"done": "stop", "tool": "tool_calls", "cut": "length", "refused": "stop"},
    "anthropic": {"done": "end_turn", "tool": "tool_use", "cut": "max_tokens", "refused": "refusal"},
    "ollama": {"done": "stop", "cut": "length", "refused": "stop"},
}


@dataclass
class Say:
    """A reply. With no `text`, a valid answer; with no token counts, four bytes to a token."""

    text: str | None = None
    finish: str = "done"
    thinking: str = ""
    input_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int = 0
    cached_tokens: int = 0
    cache_written: int = 0
    served: str | None = None
    fingerprint: str | None = None
    tier: str | None = None
    """The service tier that served it, if not the one asked for."""
    usage: dict = field(default_factory=dict)
    """Further fields of an OpenAI reply's usage."""


@dataclass
class Fail:
    """An error, in the provider's own envelope."""

    status: int
    message: str = "Something went wrong."
    code: str = "api_error"
    headers: dict = field(default_factory=dict)
    body: object = None
    """In place of the envelope."""


@dataclass
class Raw:
    """These very bytes with status 200. A `length` beyond them is a connection lost half-way."""

    body: bytes
    kind: str = "application/json"
    length: int | None = None


DROP, HANG, DRIP = "drop", "hang", "drip"


@dataclass
class Received:
    provider: str
    path: str
    headers: dict
    body: dict

    @property
    def mode(self):
        if self.body.get("tools"):
            return "tools"
        if self.body.get("format") == "json" or self.body.get("response_format") == {"type": "json_object"}:
            return "json"
        return "schema" if self.schema else "prompt"

    @property
    def schema(self):
        body = self.body
        if body.get("tools"):
            return body["tools"][0].get("input_schema") or body["tools"][0]["function"]["parameters"]
        if isinstance(body.get("format"), dict):
            return body["format"]
        holder = body.get("response_format", {}).get("json_schema") or body.get("output_config", {}).get("format")
        return holder and holder["schema"]

    @property
    def seed(self):
        return self.body.get("options", self.body).get("seed")

    @property
    def prompt(self):
        system = "".join(block["text"] for block in self.body.get("system", []))
        return "\n".join([system, *(str(m["content"]) for m in self.body["messages"])])


class Server(ThreadingHTTPServer):
    """Acts out `script`, one item a request, and after that whatever `always(request)` returns.

    `schema` is the form of an answer when the request carries none. Each reply takes `delay` seconds.
    """

    request_queue_size = 1024
    keeps_connections = True

    def __init__(self, delay=0.0, schema=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.delay, self.schema = delay, schema
        self.script, self.always = [], lambda request: None
        self.requests, self.strays = [], []
        self.lock, self.closing = threading.Lock(), threading.Event()
        self.hung_up = threading.Event()

    def url(self, provider="openai"):
        return f"http://127.0.0.1:{self.server_port}" + ("/v1" if provider == "openai" else "")

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        server = self.server
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if not (provider := PATHS.get(self.path.partition("?")[0])):
            server.strays.append(self.path)
            self._send(404, b"{}")
            return
        request = Received(provider, self.path, {k.lower(): v for k, v in self.headers.items()}, json.loads(content))
        with server.lock:
            server.requests.append(request)
            act = (server.script.pop(0) if server.script else server.always(request)) or Say()
        server.closing.wait(60 if act == HANG else server.delay)
        if act in (DROP, HANG):
            self.close_connection = True
        elif act == DRIP:
            self._drip()
        elif isinstance(act, Raw):
            self.close_connection = act.length is not None
            self._send(200, act.body, {"Content-Type": act.kind, "Content-Length": act.length or len(act.body)})
        elif isinstance(act, Fail):
            self._send(act.status, json.dumps(act.body or _error(provider, act)).encode(), act.headers)
        else:
            self._send(200, json.dumps(reply(request, act, server.schema)).encode())

    do_GET = do_PATCH = do_POST

    def _drip(self):
        """Blank lines without end, as DeepSeek and OpenRouter send while they keep a request waiting."""
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        try:
            while not self.server.closing.wait(0.02):
                self.wfile.write(b"1\r\n\n\r\n")
        except ConnectionError:
            self.server.hung_up.set()
        self.close_connection = True

    def _send(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        if not self.server.keeps_connections:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)


def _error(provider, fail):
    return {
        "openai": {"error": {"message": fail.message, "type": fail.code, "param": None, "code": fail.code}},
        "anthropic": {"type": "error", "error": {"type": fail.code, "message": fail.message}},
        "ollama": {"error": fail.message},
    }["openai" if provider == "responses" else provider]


def reply(request, say, schema=None):
    """The body of a successful response. The same prompt and seed get the same answer."""
    text = say.text
    if text is None:
        rng = random.Random(f"{request.seed}{request.prompt}")
        text = json.dumps(sample(_with_totals(_with_bounds(request.schema or schema), request.prompt), rng))
    by_tool = request.mode == "tools" and say.finish == "done" and text.startswith("{")
    finish = _FINISH[request.provider].get("tool" if by_tool else say.finish, say.finish)
    sent = say.input_tokens or len(request.prompt.encode()) // 4
    answered = say.output_tokens or len(text.encode()) // 4 + say.reasoning_tokens
    model = say.served or request.body["model"]

    if request.provider == "ollama":
        message = {"role": "assistant", "content": text, "thinking": say.thinking or None}
        counts = {"prompt_eval_count": sent, "eval_count": answered}
        return {"model": model, "message": message, "done": True, "done_reason": finish, **counts}

    if request.provider == "anthropic":
        blocks = [{"type": "thinking", "thinking": say.thinking, "signature": "s"}] if say.thinking else []
        if by_tool:
            blocks.append({"type": "tool_use", "id": "toolu_1", "name": "answer", "input": json.loads(text)})
        elif text:
            blocks.append({"type": "text", "text": text})
        details = {"thinking_tokens": say.reasoning_tokens}
        usage = {"input_tokens": sent, "output_tokens": answered, "output_tokens_details": details}
        usage["input_tokens"] -= say.cached_tokens + say.cache_written  # Anthropic counts the three apart.
        usage |= {"cache_read_input_tokens": say.cached_tokens, "cache_creation_input_tokens": say.cache_written}
        head = {"id": "msg_1", "type": "message", "role": "assistant", "model": model}
        return {**head, "content": blocks, "stop_reason": finish, "stop_sequence": None, "usage": usage}

    message = {"role": "assistant", "content": None, "refusal": None}
    if by_tool:
        message["tool_calls"] = [{"id": "1", "type": "function", "function": {"name": "answer", "arguments": text}}]
    else:
        message["refusal" if say.finish == "refused" else "content"] = text
    if say.thinking:  # Not OpenAI's own field, but that of llama.cpp and other compatible servers.
        message["reasoning_content"] = say.thinking
    usage = {"prompt_tokens": sent, "completion_tokens": answered, "total_tokens": sent + answered}
    usage["completion_tokens_details"] = {"reasoning_tokens": say.reasoning_tokens}
    usage["prompt_tokens_details"] = {"cached_tokens": say.cached_tokens, "cache_write_tokens": say.cache_written}
    usage |= say.usage
    head = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": model}
    head |= {"system_fingerprint": say.fingerprint, "service_tier": say.tier or request.body.get("service_tier")}
    return {**head, "choices": [{"index": 0, "message": message, "finish_reason": finish}], "usage": usage}


def _with_bounds(node):
    """Anthropic's SDK moves bounds into the description, as `{minimum: 1, maximum: 5}`, for the model to read."""
    if isinstance(node, list):
        return [_with_bounds(item) for item in node]
    if not isinstance(node, dict):
        return node
    node = {key: _with_bounds(value) for key, value in node.items()}
    if isinstance(note := node.get("description"), str) and note.startswith("{"):
        node |= {key: json.loads(value) for key, value in (pair.split(": ") for pair in note[1:-1].split(", "))}
    return node


def _with_totals(schema, prompt):
    """No schema can state a sum, so it is read from the prompt's equation, as a model would."""
    if isinstance(schema, list):
        return [_with_totals(part, prompt) for part in schema]
    if not isinstance(schema, dict):
        return schema
    found = {key: _with_totals(part, prompt) for key, part in schema.items()}
    if schema.get("type") == "object":
        equation = re.search(re.escape(" + ".join(schema["properties"])) + r" = (\d+)", prompt)
        found |= {"total": int(equation[1])} if equation else {}
    return found
