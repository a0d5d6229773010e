"""A notification block on the test's Prefect server, whose messages arrive on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from prefect.blocks.notifications import CustomWebhookNotificationBlock


@contextmanager
def webhook(name, json_data):
    """Save the block custom-webhook/`name`, and yield the list of what it posts."""
    received = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}"
            block = CustomWebhookNotificationBlock(name=name, url=url, json_data=json_data)
            block.save(name, overwrite=True)
            yield received
        finally:
            server.shutdown()
