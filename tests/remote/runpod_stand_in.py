"""A strict RunPod over TLS on loopback. A pod is a real process tree that runs what its request holds, and no more."""

import contextlib
import http.server
import json
import shlex
import shutil
import ssl
import subprocess
import threading
import time

from daemons import SSHD, USER, Tree, free_port, kill, listens
from runpod_contract import violations

KEY = "rpa_Account0123456789Key0123456789"
STRANGERS_KEY = "rpa_Another0123456789Key0123456789"
PRICES = {"NVIDIA A40": 0.4, "NVIDIA L4": 0.5, "NVIDIA H100 PCIe": 2.4, "NVIDIA H100 NVL": 2.8, "Dear": 3600}


class Pod:
    def __init__(self, cloud, request):
        self.id = f"pod{len(cloud.pods)}"
        self.request = request
        self.key = f"rpa_Of{self.id}0123456789Key0123456789"
        self.cost = cloud.prices[request["gpu"]["id"]] * request["gpu"].get("count", 1) * cloud.surcharge
        self.deadline = int(request["env"].get("STALLWATCH_DEADLINE", 0))
        self.made_at = time.time()
        self.halted_at = self.tree = self.port = None
        self.status = "PROVISIONING"
        self._cloud = cloud

    def boot(self):
        image = self._cloud.folder / self.id
        image.mkdir(exist_ok=True)
        self.port = free_port()
        # In place of the mapping of port 22, and of the image's own home.
        options = f"-o ListenAddress=127.0.0.1:{self.port} -o SetEnv=HOME={image}"
        (image / "sshd").write_text(f'#!/bin/sh\nexec {SSHD} {options} "$@"\n')
        (image / "sshd").chmod(0o755)
        env = {"PATH": f"{image}:/usr/bin:/bin", "TMPDIR": str(image), "CURL_CA_BUNDLE": str(self._cloud.certificate)}
        env |= {"OF_THE_IMAGE": "yes", **self.request["env"], "RUNPOD_POD_ID": self.id, "RUNPOD_API_KEY": self.key}
        self.tree = Tree(shlex.split(self.request["args"]), image / "log", env)
        self.status, self.halted_at = "RUNNING", None

    def halt(self, status):
        if self.tree:
            self.tree.end()
        self.status, self.halted_at = status, self.halted_at or time.time()
        folder = self.request["env"].get("STALLWATCH_FOLDER")
        if folder and self.tree and (status == "TERMINATED" or "mounts" not in self.request):
            shutil.rmtree(folder, ignore_errors=True)

    def drop_link(self):
        for pid in self.tree.named(f"sshd: {USER}") if self.tree else []:
            kill(pid)

    def describe(self):
        is_open = self.status == "RUNNING" and "22/tcp" in self.request["ports"] and listens(self.port)
        direct = {"host": "127.0.0.1", "port": self.port, "username": USER, "command": "ssh"} if is_open else None
        return {
            **{name: value for name, value in self.request.items() if name != "startSsh"},
            **dict.fromkeys(["registry", "dataCenterId", "cudaVersion", "template", "runtime", "startedAt"]),
            "id": self.id,
            "status": self.status,
            "actions": ["start" if self.status == "EXITED" else "stop", "terminate"],
            "mounts": self.request.get("mounts", {}),
            "ssh": {"proxy": None, "direct": direct},
            "cost": 0 if self.status == "EXITED" else self.cost,
            "locked": False,
            "createdAt": "2026-01-01T00:00:00Z",
            "globalNetworking": {"enabled": False},
        }


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, answer = self.server.cloud.serve(self.command, self.path, self.headers, body)
        if status is None:
            return
        content = b"" if answer is None else json.dumps(answer).encode()
        with contextlib.suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            if status == 429:
                self.send_header("Retry-After", "1")
            self.end_headers()
            self.wfile.write(content)

    do_POST = do_DELETE = do_GET

    def log_message(self, *_):
        pass


def problem(status, detail):
    return status, {"title": "Error", "status": status, "detail": detail}


class RunPod:
    """`meddle(method, path)` sees each of the client's calls first. It may return a status to fail with, "ignore" to
    agree and do nothing, "hang" to do it and never answer, or "break" to do it and answer 502."""

    def __init__(self, folder):
        folder.mkdir()
        self.folder, self.certificate = folder, folder / "certificate.pem"
        make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -days 2 -addext"
        names = ["subjectAltName=IP:127.0.0.1,DNS:localhost", "-keyout", folder / "key.pem", "-out", self.certificate]
        subprocess.run([*make.split(), *names], check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, folder / "key.pem")
        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.socket = context.wrap_socket(self._server.socket, True, do_handshake_on_connect=False)
        self._server.cloud, self._server.handle_error = self, lambda *_: None
        self._lock, self._closed = threading.Lock(), threading.Event()
        self.pods, self.calls, self.breaches = [], [], []
        self.prices, self.sold_out, self.surcharge = PRICES, set(), 1
        self.boots = self.pods_may_delete = True
        self.most_at_once = 0
        self.meddle = lambda method, path: None
        self.variables = {
            "STALLWATCH_RUNPOD_URL": f"https://127.0.0.1:{self._server.server_port}/v2",
            "SSL_CERT_FILE": str(self.certificate),
            "RUNPOD_API_KEY": KEY,
        }
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def living(self):
        return [pod for pod in self.pods if pod.status != "TERMINATED"]

    def serve(self, method, path, headers, body):
        key = headers.get("Authorization", "").removeprefix("Bearer ")
        own = next((pod for pod in self.pods if pod.key == key), None)
        if key == STRANGERS_KEY:
            return (200, {"pods": []}) if path == "/v2/pods" else problem(404, "no such pod")
        if key != KEY and not own:
            return problem(401, "no such key")
        if not headers.get("User-Agent") or (body and headers.get("Content-Type") != "application/json"):
            self.breaches.append(f"the headers of {method} {path}")
        if not own:
            self.calls.append((method, path))
        fault = None if own else self.meddle(method, path)
        if isinstance(fault, int):
            return problem(fault, "a fault")
        if fault == "ignore":
            return 204, None
        with self._lock:
            answer = (None, None) if self._closed.is_set() else self._route(method, path, json.loads(body or "{}"), own)
        if fault == "hang":
            self._closed.wait(10)
            return None, None
        return problem(502, "bad gateway") if fault == "break" else answer

    def _checked(self, status, name, answer):
        self.breaches += violations(name, answer)
        return status, answer

    def _route(self, method, path, body, own):
        parts = path.split("/")[1:]
        pod = next((pod for pod in self.living() if parts[2:3] == [pod.id]), None)
        if own and pod is not own:
            return problem(403, "not this pod's")
        match method, parts:
            case "GET", ["v2", "catalog", "gpus"]:
                return self._checked(200, "ListGpuTypesResponse", {"gpus": list(map(self._offer, self.prices))})
            case "GET", ["v2", "pods"]:
                return self._checked(200, "ListPodsResponse", {"pods": [pod.describe() for pod in self.living()]})
            case "POST", ["v2", "pods"]:
                return self._create(body)
            case _, ["v2", "pods", *_] if not pod:
                return problem(404, "no such pod")
            case "GET", ["v2", "pods", _]:
                return self._checked(200, "Pod", pod.describe())
            case "DELETE", ["v2", "pods", _]:
                return self._act(pod, "terminate", own)
            case "POST", ["v2", "pods", _, "action"]:
                self.breaches += violations("PodActionRequest", body)
                return self._act(pod, body["action"], own)
        self.breaches.append(f"{method} {path}")
        return problem(404, "no such path")

    def _offer(self, gpu):
        each_cloud = {"price": self.prices[gpu], "maxCount": 8}
        return {"id": gpu, "name": gpu, "pool": None, "manufacturer": "NVIDIA", "memory": 48, "secure": True} | {
            "community": False,
            **{name: {"secure": value, "community": 0} for name, value in each_cloud.items()},
        }

    def _create(self, request):
        if wrong := violations("CreatePodRequest", request):
            self.breaches += wrong
            return problem(422, wrong[0])
        if request["gpu"]["id"] in self.sold_out:
            return problem(400, "no instances are available")
        pod = Pod(self, request)
        self.pods.append(pod)
        self.most_at_once = max(self.most_at_once, len(self.living()))
        described = pod.describe()
        if self.boots:
            pod.boot()
        return self._checked(201, "Pod", described)

    def _act(self, pod, action, own):
        if action not in pod.describe()["actions"]:
            return problem(409, "not in this state")
        if action == "terminate" and own and not self.pods_may_delete:
            return problem(403, "a pod may not delete itself")
        if action == "start":
            pod.boot()
        else:
            pod.halt("TERMINATED" if action == "terminate" else "EXITED")
        return (204, None) if action == "terminate" else (200, pod.describe())

    def close(self):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()
        with self._lock:
            for pod in self.living():
                pod.halt("TERMINATED")
