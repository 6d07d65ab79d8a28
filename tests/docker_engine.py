"""A stand-in for Docker's Engine API, on a socket of the test's own. It runs nothing."""

import json
import struct
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingUnixStreamServer
from urllib.parse import parse_qsl, urlsplit


class Engine(ThreadingUnixStreamServer):
    """`things` holds descriptions by kind and name. A started container goes through `health`."""

    daemon_threads = True

    def __init__(self, path):
        super().__init__(path, _Handler)
        self.things = {"containers": {}, "networks": {}, "volumes": {}, "images": {}}
        self.changes = []
        self.health = ["starting", "starting", "healthy"]
        self.pull_error = self.start_error = None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def add(self, kind, name, **description):
        self.things[kind][name] = {"Id": name, "Name": name, "Labels": None, **description}
        return self.things[kind][name]

    def answer(self, method, path, query, body):
        kind, _, rest = path.partition("/")
        if kind == "version":
            return 200, {"ApiVersion": "1.47"}
        if method != "GET":
            self.changes.append(f"{method} {path}")
        if rest == "create":
            return self._create(kind, query, body)
        name, _, action = rest.rpartition("/") if "/" in rest else (rest, "", "")
        thing = self.things[kind].get(name)
        if thing is None:
            return 404, {"message": f"No such {kind[:-1]}: {name}"}
        state = thing.get("State", {})
        if method == "DELETE":
            if state.get("Status") == "running" or thing.get("Containers"):
                return 409, {"message": f"{name} is in use"}
            del self.things[kind][name]
        elif action == "start":
            if self.start_error:
                return 500, {"message": self.start_error}
            state["Status"], self._coming = "running", list(self.health)
        elif action == "stop":
            state["Status"] = "exited"
        elif action == "logs":
            return 200, struct.pack(">BxxxL", 2, 12) + b"panic: etcd\n"
        elif state.get("Status") == "running" and self._coming:
            step = self._coming.pop(0)
            state |= {"Status": step} if step == "exited" else {"Health": {"Status": step}}
        return (200, thing) if method == "GET" else (204, b"")

    def _create(self, kind, query, body):
        if kind == "images":
            if self.pull_error:
                return 200, {"error": self.pull_error}
            self.add(kind, f"{query['fromImage']}:{query['tag']}")
            return 200, {"status": "Downloaded"}
        name = query.get("name") or body["Name"]
        if name in self.things[kind]:
            return 409, {"message": f"{name} already exists"}
        if kind != "containers":
            return 201, self.add(kind, name, Labels=body["Labels"])
        if body["Image"] not in self.things["images"]:
            return 404, {"message": f"No such image: {body['Image']}"}
        state = {"Status": "created"}
        return 201, self.add(kind, name, Config=body, HostConfig=body["HostConfig"], State=state)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *args):
        pass

    def handle_request(self):
        url = urlsplit(self.path)
        path = url.path.removeprefix("/v1.47").strip("/")
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        status, reply = self.server.answer(self.command, path, dict(parse_qsl(url.query)), body)
        payload = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        if path == "images/create":  # a pull reports in chunks
            self.send_header("Transfer-Encoding", "chunked")
            payload = b"%x\r\n%s\r\n0\r\n\r\n" % (len(payload), payload)
        else:
            self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

    do_GET = do_POST = do_DELETE = handle_request  # noqa: N815
