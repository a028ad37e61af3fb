"""As much of the Hub's API as the real client needs to push and fetch a model, served on loopback."""

import base64
import hashlib
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

TOKEN, READ_TOKEN = "hf_write", "hf_read"
COMMIT, BRANCH_COMMIT = "a" * 40, "b" * 40  # of main, and of dev


class FakeHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.blobs, self.broken = {}, {}, False
        self.faults = []  # (a part of a path, a status): each fails the next request that it matches

    def branch(self, name, revision):
        """The files of a branch, or None."""
        repo = self.repos[name]
        is_main = revision in ("main", COMMIT)
        return repo["files"] if is_main else repo.get("branches", {}).get(revision.replace(BRANCH_COMMIT, "dev"))


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, value, status=200, **headers):
        body = value if isinstance(value, bytes) else json.dumps(value).encode()
        self.send_response(status)
        for name, text in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(text))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def failed(self):
        for fault in self.server.faults:
            if fault[0] in self.path:
                self.server.faults.remove(fault)
                self.reply({"error": "Not now"}, fault[1])
                return True
        return False

    def do_PUT(self):
        self.server.blobs[self.path.split("/")[-1]] = self.body()
        self.reply({})

    def do_POST(self):
        hub, body, parts = self.server, self.body(), urlparse(self.path).path.split("/")
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if self.failed():
            return None
        if parts[-1] == "validate-yaml":
            return self.reply({})
        if token != TOKEN:
            return self.reply({"error": "Refused"}, 403 if token == READ_TOKEN else 401)
        if parts[-1] == "create":
            asked = json.loads(body)
            name = f"{asked.get('organization') or 'me'}/{asked['name']}"
            status = 409 if name in hub.repos else 200
            private = bool(asked.get("private")) or asked.get("visibility") == "private"
            hub.repos.setdefault(name, {"private": private, "files": {}, "commits": 0})
            return self.reply({"url": f"{hub.url}/{name}"}, status)
        if parts[-1] == "batch":
            uploads = [
                o | {"actions": {"upload": {"href": f"{hub.url}/blobs/{o['oid']}"}}}
                for o in json.loads(body)["objects"]
            ]
            return self.reply({"transfer": "basic", "objects": uploads})
        if "preupload" in parts:
            modes = {
                f["path"]: "lfs" if f["path"].endswith(".safetensors") else "regular" for f in json.loads(body)["files"]
            }
            return self.reply(
                {"files": [{"path": p, "uploadMode": m, "shouldIgnore": False} for p, m in modes.items()]}
            )
        if hub.broken:
            return self.reply({"error": "Internal error"}, 500)
        name = "/".join(parts[3:5])
        if parts[5] == "branch":
            hub.repos[name].setdefault("branches", {})[parts[6]] = dict(hub.repos[name]["files"])
            return self.reply({})
        files = hub.branch(name, parts[6])
        for key, value in ((line["key"], line["value"]) for line in map(json.loads, body.splitlines())):
            if key in ("file", "lfsFile"):
                files[value["path"]] = base64.b64decode(value["content"]) if key == "file" else hub.blobs[value["oid"]]
            elif key == "deletedFile":
                del files[value["path"]]
        hub.repos[name]["commits"] += 1
        self.reply({"commitUrl": f"{hub.url}/{name}/commit/{COMMIT}", "commitOid": COMMIT})

    def do_GET(self):
        parts = unquote(urlparse(self.path).path).split("/")
        name = "/".join(parts[3:5] if parts[1] == "api" else parts[1:3])
        if self.failed():
            return None
        if name not in self.server.repos:
            return self.reply({"error": "Not found"}, 404, X_Error_Code="RepoNotFound")
        revision = parts[4] if parts[1] != "api" else parts[6] if len(parts) > 6 else "main"
        if (files := self.server.branch(name, revision)) is None:
            return self.reply({"error": "Not found"}, 404, X_Error_Code="RevisionNotFound")
        repo = self.server.repos[name]
        commit = COMMIT if files is repo["files"] else BRANCH_COMMIT
        digests = {path: hashlib.sha1(data).hexdigest() for path, data in files.items()}
        if parts[1] == "api" and "tree" in parts:
            entries = [{"type": "file", "path": p, "size": len(files[p]), "oid": d} for p, d in digests.items()]
            return self.reply(entries if len(parts) == 7 else [])
        if parts[1] == "api":
            siblings = [{"rfilename": path} for path in digests]
            return self.reply({"id": name, "sha": commit, "private": repo["private"], "siblings": siblings})
        path = "/".join(parts[5:])
        if path not in digests:
            return self.reply({"error": "Not found"}, 404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)
        self.reply(files[path], ETag=f'"{digests[path]}"', X_Repo_Commit=commit)

    do_HEAD = do_GET
