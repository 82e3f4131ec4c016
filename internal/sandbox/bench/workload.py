import itertools, os
from http.server import BaseHTTPRequestHandler, HTTPServer

MIB = 1 << 20
held = [bytearray(os.urandom(MIB)) for _ in range(100)]
requests = itertools.count(1)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        count = next(requests)
        held[count % len(held)][:] = os.urandom(MIB)
        body = str(count).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


HTTPServer(("", 8080), Handler).serve_forever()
