"""A debuginfod server on loopback, which can also misbehave."""

import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def sending(data, announced=None):
    def reply(handler):
        handler.send_response(200)
        handler.send_header("Content-Length", announced or len(data))
        handler.end_headers()
        handler.wfile.write(data)

    return reply


@contextlib.contextmanager
def debug_server(replies):
    """`replies` maps build ids to functions of the request's handler."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            paths = {f"/buildid/{build_id}/debuginfo": r for build_id, r in replies.items()}
            with contextlib.suppress(OSError):
                paths.get(self.path, lambda _: self.send_error(404))(self)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked = []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
