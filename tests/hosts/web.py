"""A web server for the gateway's tests: files from a folder, a stand-in for a model's API, and ways to misbehave.

    web.py ADDRESS[:PORT] PREFIX FOLDER [PEM]

It writes ADDRESS:PORT to PREFIX.at once it listens, and a line to PREFIX.log for each connection and request.
"""
import gzip
import hashlib
import http.server
import json
import os
import select
import socket
import socketserver
import ssl
import sys
import threading
import time
import urllib.parse

BLOCK = bytes(range(256)) * 4096
released = threading.Event()
flaky_answers = ["busy", "cut"]


def log(line):
    with open(sys.argv[2] + ".log", "a") as file:
        print(line, file=file)


class Handler(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True  # else each body waits 40 ms for its head to be acknowledged

    def __init__(self, *arguments):
        log("connection")
        super().__init__(*arguments, directory=sys.argv[3])

    def log_message(self, *_):
        pass

    def do_GET(self):
        url = urllib.parse.urlsplit(self.path)
        self.query = dict(urllib.parse.parse_qsl(url.query))
        log(json.dumps({"method": self.command, "path": self.path, "headers": self.headers.items()}))
        if url.path.startswith("/private/") and self.headers["Authorization"] != "Bearer index-secret":
            return self.answer(b"", 401)
        getattr(self, "at_" + url.path.split("/")[-1], super().do_GET)()

    def guess_type(self, path):
        """An npm registry's pages have no extension."""
        return "application/json" if "/npm/" in path else super().guess_type(path)

    do_POST = do_PUT = do_DELETE = do_GET

    def do_CONNECT(self):
        """As a company's proxy, which alone knows where names lead: all to 127.0.0.2."""
        log(json.dumps({"method": self.command, "path": self.path, "headers": self.headers.items()}))
        if "Proxy-Authorization" not in self.headers:
            return self.answer(b"", 407)
        with socket.create_connection(("127.0.0.2", int(self.path.rpartition(":")[2]))) as server:
            self.head(200)
            other = {server: self.connection, self.connection: server}
            while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                other[ready].sendall(data)
        self.close_connection = True

    def at_quote(self):
        self.answer(self.headers["Proxy-Authorization"].encode() + b"\n")

    def pieces(self):
        if "Transfer-Encoding" not in self.headers:
            yield self.rfile.read(int(self.headers.get("Content-Length", 0)))
            return
        while size := int(self.rfile.readline(), 16):
            yield self.rfile.read(size + 2)[:-2]
        self.rfile.readline()

    def head(self, status, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def answer(self, body, status=200, **headers):
        self.head(status, Content_Length=len(body), **headers)
        self.wfile.write(body)

    def stream(self, pieces):
        self.head(200, Transfer_Encoding="chunked", Content_Type="text/event-stream")
        for piece in pieces:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    def at_hello(self):
        self.answer(b"hello\n")

    def at_hop(self):
        self.answer(b"", X_Early="1", Connection="keep-alive, x-early,X-Late", X_Late="1", X_Kept="1")

    def at_digest(self):
        self.answer(hashlib.sha256(b"".join(self.pieces())).hexdigest().encode())

    def at_blocks(self):
        count = int(self.query["count"])
        self.head(200, Content_Length=count * len(BLOCK))
        for _ in range(count):
            self.wfile.write(BLOCK)

    def at_discard(self):
        left = int(self.headers["Content-Length"])
        while left and (piece := self.rfile.read(min(left, len(BLOCK)))):
            left -= len(piece)
        self.answer(b"")

    def at_redirect(self):
        self.answer(b"", 302, Location=self.query.get("to", self.path))

    def at_flaky(self):
        mood = flaky_answers.pop(0) if flaky_answers else "well"
        if mood == "cut":
            self.head(200, Content_Length=1000)
            self.wfile.write(b"only half")
            self.close_connection = True
        else:
            self.answer(b"at last\n", 503 if mood == "busy" else 200)

    def at_silent(self):
        self.rfile.read()
        log("the client left")

    def at_endless(self):
        self.stream(iter(lambda: BLOCK, None))

    def at_garbage(self):
        self.wfile.write(BLOCK)
        self.close_connection = True

    def at_events(self):
        """The second event comes only once the client has shown that it has the first."""
        def events():
            yield b"data: first\n\n"
            released.wait()
            yield b"data: second\n\n"
        self.stream(events())

    def at_release(self):
        released.set()
        self.answer(b"")

    def at_shout(self):
        self.stream(piece.upper() for piece in self.pieces())

    def at_echo(self):
        secret = self.headers["Authorization"]
        self.answer(f"you sent {secret}\n".encode(), X_Echo=secret, Set_Cookie="session=cookie-value")

    def at_echo_zipped(self):
        self.answer(gzip.compress(f"you sent {self.headers['Authorization']}\n".encode()), Content_Encoding="gzip")

    def at_echo_slowly(self):
        self.stream(time.sleep(0.002) or bytes([byte]) for byte in f"you sent {self.headers['Authorization']}".encode())

    def reply(self, asked, whole, events):
        """As a model's API does. The model "zipped" compresses unasked, and "cut" breaks off before the usage."""
        if "Authorization" not in self.headers:
            return self.answer(b"{}", 401)
        if not asked.get("stream"):
            body, zipped = json.dumps(whole).encode(), asked.get("model") == "zipped"
            headers = {"Content_Type": "application/json", **({"Content_Encoding": "gzip"} if zipped else {})}
            return self.answer(gzip.compress(body) if zipped else body, **headers)

        def pieces():
            for number, event in enumerate(events):
                if number == 2 and asked["model"] == "cut":
                    raise ConnectionError
                name = f"event: {event['type']}\n" if "type" in event else ""
                yield f"{name}data: {event if event == '[DONE]' else json.dumps(event)}\n\n".encode()
        self.stream(pieces())

    def at_completions(self):
        asked = json.loads(b"".join(self.pieces()))
        text = "The stand-in read: " + asked["messages"][-1]["content"]
        about = {"model": f"{asked.get('model')}-1"}
        usage = {"prompt_tokens": 10, "completion_tokens": 20, "total_tokens": 30}
        events = [{**about, "choices": [{"delta": {"content": part}}]} for part in (text[:9], text[9:])]
        if asked.get("model") == "invalid" or asked.get("model") == "strict" and "stream_options" in asked:
            return self.answer(b'{"detail": "not permitted"}', 422)
        if asked.get("model") == "strict":  # as Mistral's API, which states the usage unasked
            events[-1]["usage"] = usage
        if asked.get("stream_options", {}).get("include_usage"):
            events = [{**event, "usage": None} for event in events] + [{**about, "choices": [], "usage": usage}]
        self.reply(asked, {**about, "choices": [{"message": {"content": text}}], "usage": usage}, events + ["[DONE]"])

    def at_scripted(self):
        """Answers with the request's `reply`, or for a GET with a stored response."""
        asked = json.loads(b"".join(self.pieces()) or '{"reply": {"usage": {"input_tokens": 11, "output_tokens": 21}}}')
        self.answer(json.dumps(asked["reply"]).encode(), Content_Type="application/json")

    at_count_tokens = at_scripted

    def at_responses(self):
        asked = json.loads(b"".join(self.pieces()))
        whole = {"model": asked["model"] + "-1", "output": [], "usage": {"input_tokens": 11, "output_tokens": 21}}
        self.reply(asked, whole, [{"type": "response.created", "response": {**whole, "usage": None}},
                                  {"type": "response.completed", "response": whole}])

    def at_messages(self):
        asked = json.loads(b"".join(self.pieces()))
        usage = {"input_tokens": 2, "cache_creation_input_tokens": 4, "cache_read_input_tokens": 6, "output_tokens": 22}
        whole = {"type": "message", "role": "assistant", "model": asked["model"] + "-1", "usage": usage,
                 "content": [{"type": "text", "text": "Hello."}]}
        self.reply(asked, whole, [
            {"type": "message_start", "message": {**whole, "content": [], "usage": {**usage, "output_tokens": 1}}},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hello."}},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 22}},
            {"type": "message_stop"}])


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 512

    def handle_error(self, *_):
        log(f"error {sys.exc_info()[1]!r}")


def main():
    address, _, port = sys.argv[1].partition(":")
    server = Server((address, int(port or 0)), Handler)
    if len(sys.argv) > 4:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(sys.argv[4])
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    with open(sys.argv[2] + ".new", "w") as file:
        print("%s:%d" % server.server_address, file=file)
    os.rename(sys.argv[2] + ".new", sys.argv[2] + ".at")
    server.serve_forever()


main()
