"""A proxy on loopback that has TLS, and serves another server under a path prefix."""

import http.client
import http.server
import ssl
import subprocess
import threading

PREFIX = "/tools/batch"


class Relay(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.server.cut:
            return
        if not self.path.startswith(PREFIX):
            self.server.strays.append(self.path)
            self.send_error(404)
            return
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        upstream = http.client.HTTPConnection(self.server.upstream)
        headers = {name: value for name, value in self.headers.items() if name not in ("Host", "Connection")}
        upstream.request(self.command, self.path.removeprefix(PREFIX) or "/", body or None, headers)
        reply = upstream.getresponse()
        content = reply.read()
        upstream.close()
        self.send_response_only(reply.status)
        for name, value in reply.getheaders():
            if name not in ("Transfer-Encoding", "Content-Length", "Connection"):
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET

    def log_message(self, *_):
        pass


class TlsProxy(http.server.ThreadingHTTPServer):
    """While `cut` is set it drops every request. `strays` are the paths that were asked for outside the prefix."""

    def __init__(self, upstream_url):
        super().__init__(("127.0.0.1", 0), Relay)
        self.upstream, self.cut, self.strays = upstream_url.removeprefix("http://"), False, []
        self.url = f"https://127.0.0.1:{self.server_port}{PREFIX}"
        subprocess.run("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=127.0.0.1 "
                       "-keyout proxy.key -out proxy.crt".split(), check=True, stderr=subprocess.DEVNULL)
        self.key_digest = subprocess.check_output(
            "openssl pkey -in proxy.key -pubout -outform der | openssl sha256 -binary | base64",
            shell=True, text=True).strip()
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain("proxy.crt", "proxy.key")
        self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, *_):
        """A browser opens connections that it never uses, and drops those of a page that it leaves."""
