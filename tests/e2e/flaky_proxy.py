"""A proxy on loopback between the command line and a test's server, which records, cuts or redirects."""

import argparse
import http.client
import http.server
import pathlib

parser = argparse.ArgumentParser()
parser.add_argument("server_port", type=int)
parser.add_argument("port_file", type=pathlib.Path)
parser.add_argument("--record", help="append each request's body to this file")
parser.add_argument("--cut", action="store_true", help="pass on only half of the first answer to each request")
parser.add_argument("--redirect", action="store_true", help="send the client to the server")
flags = parser.parse_args()
seen = set()


class Proxy(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if flags.record:
            with open(flags.record, "ab") as file:
                file.write(body)
        if flags.redirect:
            status, answer = 307, b""
        else:
            server = http.client.HTTPConnection("127.0.0.1", flags.server_port)
            server.request("POST", self.path, body, {"Authorization": self.headers["Authorization"]})
            reply = server.getresponse()
            status, answer = reply.status, reply.read()
            server.close()
        self.close_connection = flags.cut and (self.path, body) not in seen
        seen.add((self.path, body))
        self.send_response(status)
        self.send_header("Location", f"http://127.0.0.1:{flags.server_port}{self.path}")
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer[:len(answer) // 2] if self.close_connection else answer)

    def log_message(self, *arguments):
        pass


proxy = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Proxy)
flags.port_file.write_text(str(proxy.server_port))
proxy.serve_forever()
