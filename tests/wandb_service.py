"""A stand-in for the W&B service on loopback. It answers as the client needs, and keeps what it is sent."""

import gzip
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "k" * 40


class Service(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received, self.operations, self.history, self.files = [], [], [], {}
        self.refuses = ()

    def asked(self, operation):
        return [variables for name, variables in self.operations if name == operation]

    def resumable(self):
        lines = {"historyLineCount": len(self.history), "eventsLineCount": 0, "logLineCount": 0}
        tails = {"historyTail": json.dumps([json.dumps(self.history[-1])]), "eventsTail": "[]"}
        return (
            {
                "id": "b",
                "config": "{}",
                "summaryMetrics": json.dumps(self.history[-1]),
                "wandbConfig": '{"t": 1}',
            }
            | lines
            | tails
        )

    def answer(self, operation, variables):
        project = {
            "id": "p",
            "name": "deepphasecut",
            "entityName": "lab",
            "entity": {"id": "e", "name": "lab"},
        }
        manifest = {"id": "m", "file": {"id": "f", "uploadUrl": f"{self.url}/manifest", "uploadHeaders": []}}
        files = [{"name": name, "uploadUrl": f"{self.url}/{name}"} for name in variables.get("files", [])]
        parts = [
            {
                "node": {
                    "uploadUrl": f"{self.url}/artifact/{file['name']}",
                    "uploadHeaders": [],
                    "artifact": {"id": "a"},
                }
            }
            for file in variables.get("input", {}).get("artifactFiles", [])
        ]
        return {
            "viewer": {"id": "u", "entity": "lab", "username": "me", "flags": "{}", "teams": {"edges": []}},
            "project": None,
            "serverInfo": {"features": []},
            "model": {"bucket": self.resumable() if self.history else None},
            "result": {"project": project, "model": project, "inserted": False},
            "upsertView": {"view": {"id": "v", "name": variables.get("name")}},
            "upsertBucket": {"bucket": {"id": "b", "name": variables.get("name"), "project": project}},
            "createRunFiles": {"runID": "b", "uploadHeaders": [], "files": files},
            "createArtifact": {"artifact": {"id": "a", "state": "PENDING", "artifactSequence": {}}},
            "createArtifactManifest": {"artifactManifest": manifest},
            "createArtifactFiles": {"files": {"edges": parts}},
            "updateArtifactManifest": {"artifactManifest": manifest},
            "commitArtifact": {"artifact": {"id": "a"}},
        }


class Handler(BaseHTTPRequestHandler):
    def do_PUT(self):
        self.server.files[self.path] = self.body()
        self.reply({})

    def do_POST(self):
        request = json.loads(self.body())
        if self.path != "/graphql":
            if lines := request.get("files", {}).get("wandb-history.jsonl"):
                # As on the service, lines that are sent for the same place replace those there.
                self.server.history[lines["offset"] :] = map(json.loads, lines["content"])
            return self.reply({})
        operation, variables = (
            re.search(r"(?:query|mutation) (\w+)", request["query"])[1],
            request.get("variables") or {},
        )
        if operation in self.server.refuses:
            return self.reply({"errors": [{"message": "not for you"}]}, 403)
        self.server.operations.append((operation, variables))
        self.reply({"data": self.server.answer(operation, variables)})

    def body(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
        self.server.received.append(body)
        return body

    def reply(self, content, status=200):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with Service() as service:
        threading.Thread(target=service.serve_forever, args=[0.01]).start()
        try:
            yield service
        finally:
            service.shutdown()
