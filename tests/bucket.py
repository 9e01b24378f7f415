"""A mock of as much of Cloud Storage's JSON API as gcsfs and TensorStore use, on loopback."""

import contextlib
import http.server
import itertools
import json
import re
import threading
from urllib.parse import parse_qsl, quote, unquote, urlsplit


class _Store:
    """One bucket. Each request is answered as (status, body, headers)."""

    def __init__(self):
        self.objects, self.uploads, self.lock = {}, {}, threading.Lock()
        self._generations = itertools.count(1)

    def answer(self, method, url, headers, body):
        path, query = urlsplit(url).path, dict(parse_qsl(urlsplit(url).query))
        if path.startswith("/batch"):
            names = re.findall(r"DELETE \S*/o/(\S+)", body.decode())
            replies = [
                f"HTTP/1.1 {204 if self.objects.pop(unquote(n), None) else 404} OK" for n in names
            ]
            parts = "".join(
                f"--part\nContent-ID: <response-b+{n}>\n\n{reply}\n\n"
                for n, reply in enumerate(replies, 1)
            )
            return (
                200,
                f"{parts}--part--".encode(),
                {"Content-Type": "multipart/mixed; boundary=part"},
            )
        if path.startswith("/upload"):
            return self._upload(query, headers, body)
        found = re.search(r"/b/\w+(/o)?(?:/(.+?))?(?:/(?:moveTo|rewriteTo/b/\w+)/o/(.+))?$", path)
        if not found or not found[1]:
            return (200, {"name": "bucket"}, {}) if found else (404, {}, {})
        if not found[2]:
            return 200, self._list(query.get("prefix", ""), query.get("delimiter")), {}
        name = unquote(found[2])
        if name not in self.objects:
            return 404, {"error": {"code": 404, "message": "Not Found"}}, {}
        if status := self._unmet(name, query):
            return status, b"", {}
        if "/moveTo/" in path:
            return 200, self._put(unquote(found[3]), self.objects.pop(name)[1]), {}
        if found[3]:
            return (
                200,
                {"done": True, "resource": self._put(unquote(found[3]), self.objects[name][1])},
                {},
            )
        if method == "DELETE":
            del self.objects[name]
            return 204, b"", {}
        return (
            self._read(name, headers)
            if query.get("alt") == "media"
            else (200, self._describe(name), {})
        )

    def _unmet(self, name, query):
        generation = str(self.objects.get(name, (0,))[0])
        if query.get("ifGenerationMatch", generation) != generation:
            return 412
        return 304 if query.get("ifGenerationNotMatch") == generation else None

    def _describe(self, name):
        generation, data = self.objects[name]
        times = dict.fromkeys(("updated", "timeCreated"), "2027-01-01T00:00:00.000Z")
        return {
            "kind": "storage#object",
            "bucket": "bucket",
            "name": name,
            "size": str(len(data)),
            "generation": str(generation),
            "metageneration": "1",
            **times,
        }

    def _put(self, name, data):
        self.objects[name] = next(self._generations), data
        return self._describe(name)

    def _list(self, prefix, delimiter):
        names = sorted(name for name in self.objects if name.startswith(prefix))
        deeper = {
            n: n[: n.index("/", len(prefix)) + 1]
            for n in names
            if delimiter and "/" in n[len(prefix) :]
        }
        items = [self._describe(name) for name in names if name not in deeper]
        return {"kind": "storage#objects", "items": items, "prefixes": sorted(set(deeper.values()))}

    def _read(self, name, headers):
        generation, data = self.objects[name]
        extra = {"x-goog-generation": generation, "x-goog-metageneration": 1}
        if "Range" not in headers:
            return 200, data, extra
        first, last = headers["Range"].removeprefix("bytes=").split("-")
        start = int(first) if first else len(data) - int(last)
        part = data[start : int(last) + 1 if first and last else None]
        return (
            206,
            part,
            extra | {"Content-Range": f"bytes {start}-{start + len(part) - 1}/{len(data)}"},
        )

    def _upload(self, query, headers, body):
        name = query.get("name")
        if "upload_id" in query:
            self.uploads[name] += body
            if headers.get("Content-Range", "").endswith("*"):
                return 308, b"", {"Range": f"bytes=0-{len(self.uploads[name]) - 1}"}
            body = self.uploads.pop(name)
        elif query["uploadType"] == "resumable":
            name = name or json.loads(body)["name"]
            self.uploads[name] = b""
            return (
                200,
                b"",
                {"Location": f"http://{headers['Host']}/upload?upload_id=1&name={quote(name)}"},
            )
        elif query["uploadType"] == "multipart":
            description, body = (
                part.split(b"\n\n", 1)[1] for part in body.split(b"\n--==0==")[0:2]
            )
            name = json.loads(description)["name"]
        if status := self._unmet(name, query):
            return status, b"", {}
        return 200, self._put(name, body), {}


@contextlib.contextmanager
def serve(home):
    """Yields the objects of gs://bucket, and an environment in which no client looks elsewhere.

    gcsfs keeps its default file system, which takes a bucket behind plain HTTP for a flat one.
    """
    store = _Store()

    class Handler(http.server.BaseHTTPRequestHandler):
        def respond(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            with store.lock:
                status, content, headers = store.answer(self.command, self.path, self.headers, body)
            if isinstance(content, dict):
                content, headers = (
                    json.dumps(content).encode(),
                    {"Content-Type": "application/json"},
                )
            self.send_response(status)
            for key, value in (headers | {"Content-Length": len(content)}).items():
                self.send_header(key, value)
            with contextlib.suppress(ConnectionError):  # Its client was killed.
                self.end_headers()
                self.wfile.write(content)

        do_GET = do_POST = do_PUT = do_DELETE = respond  # noqa: N815

        def log_message(self, *_):
            pass

    class Server(http.server.ThreadingHTTPServer):
        request_queue_size = 256

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"127.0.0.1:{server.server_port}"
        yield (
            store.objects,
            {
                **dict.fromkeys(
                    ("STORAGE_EMULATOR_HOST", "TENSORSTORE_GCS_HTTP_URL"), f"http://{address}"
                ),
                **dict.fromkeys(
                    ("GCE_METADATA_ROOT", "GCE_METADATA_HOST", "GCE_METADATA_IP"), address
                ),
                **dict.fromkeys(("HOME", "CLOUDSDK_CONFIG"), home),
                "GOOGLE_APPLICATION_CREDENTIALS": "",
                "NO_GCE_CHECK": "true",
                "FSSPEC_GCS_TOKEN": "anon",
                "no_proxy": "127.0.0.1",
            },
        )
        server.shutdown()
