"""A container's health check: exits 0 if the server beside it is ready."""

import http.client
import os
import ssl
import sys


def _ready() -> bool:
    port = int(os.environ.get("INSPECTLINE_PORT", 8000))
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=3)
    if os.environ.get("INSPECTLINE_TLS_CERT"):
        anyone = ssl.create_default_context()  # the certificate is for another name than loopback
        anyone.check_hostname, anyone.verify_mode = False, ssl.CERT_NONE
        connection = http.client.HTTPSConnection("127.0.0.1", port, timeout=3, context=anyone)
    try:
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200
    except OSError:
        return False


if __name__ == "__main__":
    sys.exit(not _ready())
