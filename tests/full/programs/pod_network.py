"""Says what a pod in the test cluster can reach: itself, that cluster's node, and a URL through the gateway."""

import contextlib
import socket
import sys
import urllib.request

NODE_API = ("10.250.0.1", 6443)  # tests/hosts/kubernetes/node.sh


def connect(address, unbind=False):
    with socket.socket() as connection:
        if unbind:
            with contextlib.suppress(OSError):
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"")
        connection.settimeout(1)
        connection.connect(address)


def report(name, attempt):
    try:
        attempt()
        print(f"{name}: reached")
    except OSError:
        print(f"{name}: closed")


with socket.create_server(("127.0.0.1", 0)) as server:
    report("loopback", lambda: connect(server.getsockname()))
report("node", lambda: connect(NODE_API))
report("node, unbound", lambda: connect(NODE_API, unbind=True))
report("node, by UDP", lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"", NODE_API))
for url in sys.argv[1:]:
    print("gateway:", urllib.request.urlopen(url).read().decode().strip())
