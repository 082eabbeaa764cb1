"""A strict RunPod over TLS on loopback: its REST API, and what stallwatch uses of GraphQL and runpodctl."""

import contextlib
import http.server
import json
import re
import ssl
import subprocess
import threading

from pod import Host, Pod
from runpod_contract import violations

KEY = "rpa_Account0123456789Key0123456789"
STRANGERS_KEY = "rpa_Another0123456789Key0123456789"
PRICES = {"NVIDIA A40": 0.4, "NVIDIA L4": 0.5, "NVIDIA H100 PCIe": 2.4, "NVIDIA H100 NVL": 2.8, "Dear": 3600}
NETWORK_VOLUME = {"id": "vol1", "name": "mine", "size": 100, "dataCenter": "EU-RO-1", "type": "STANDARD"}
NO_FREE_GPUS = "There are not enough free GPUs on the host machine to start this pod."
MUTATIONS = {
    "terminate": r'podTerminate\(input: {podId: "(\w+)"}\)',
    "stop": r'podStop\(input: {podId: "(\w+)"}\) { id }',
    "start without a GPU": r'podResume\(input: {podId: "(\w+)", gpuCount: 0}\) { id }',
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
    agree and do nothing, "hang" to do it and never answer, or "break" to do it and answer 502.

    `lets_pod(interface, action)` says what a pod's own key may do. Each new pod takes the first of `hosts` that its
    request allows, or else a sound one. Its container is started through `enter`, and its command through `wrapper`."""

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
        self.boots = self.resumes_without_gpu = True
        self.lets_pod = lambda interface, action: interface == "graphql"
        self.hosts, self.cuda_of_image = [Host(cuda=(12, 2))], (12, 8)
        self.enter, self.wrapper = [], []
        self.shared, self.volumes, self.network_volume = (folder / name for name in ("shared", "volumes", "network"))
        for made in (self.shared, self.volumes, self.network_volume):
            made.mkdir()
        self.url = f"https://127.0.0.1:{self._server.server_port}"
        self.most_at_once = 0
        self.meddle = lambda method, path: None
        self.variables = {
            "STALLWATCH_RUNPOD_URL": f"{self.url}/v2",
            "SSL_CERT_FILE": str(self.certificate),
            "RUNPOD_API_KEY": KEY,
        }
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def living(self):
        return [pod for pod in self.pods if pod.status != "TERMINATED"]

    def fail(self, pod):
        with self._lock:
            if pod.status == "RUNNING":
                pod.halt("ERROR")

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
        if (method, path) == ("POST", "/graphql"):
            return self._mutate(body["query"], own)
        if own and pod is not own:
            return problem(403, "not this pod's")
        match method, parts:
            case "GET", ["v2", "catalog", "gpus"]:
                return self._checked(200, "ListGpuTypesResponse", {"gpus": list(map(self._offer, self.prices))})
            case "GET", ["v2", "pods"]:
                return self._checked(200, "ListPodsResponse", {"pods": [pod.describe() for pod in self.living()]})
            case "GET", ["v2", "network-volumes", volume]:
                is_known = volume == NETWORK_VOLUME["id"]
                return (
                    self._checked(200, "NetworkVolume", NETWORK_VOLUME) if is_known else problem(404, "no such volume")
                )
            case "POST", ["ctl", "stop" | "delete" as action, _]:
                return self._act(pod, action.replace("delete", "terminate"), own, "runpodctl")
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
            "community": True,
            **{name: {"secure": value, "community": value} for name, value in each_cloud.items()},
        }

    def _create(self, request):
        if wrong := violations("CreatePodRequest", request):
            self.breaches += wrong
            return problem(422, wrong[0])
        if request["gpu"]["id"] in self.sold_out:
            return problem(400, "no instances are available")
        mounts = request.get("mounts", {})
        is_beside_volume = (request["cloud"], request.get("dataCenterIds")) == (
            "SECURE",
            [NETWORK_VOLUME["dataCenter"]],
        )
        if "network" in mounts and (len(mounts) > 1 or not is_beside_volume):
            return problem(400, "that network volume cannot be mounted")
        floor = tuple(map(int, request["gpu"].get("minCudaVersion", "0.0").split(".")))
        allowed = [
            host
            for host in self.hosts
            if host.cuda >= floor and (host.has_public_address or request["cloud"] == "COMMUNITY")
        ]
        if allowed:
            self.hosts.remove(allowed[0])
        pod = Pod(self, request, *allowed[:1])
        self.pods.append(pod)
        self.most_at_once = max(self.most_at_once, len(self.living()))
        described = pod.describe()
        if self.boots:
            pod.boot()
        return self._checked(201, "Pod", described)

    def _mutate(self, query, own):
        """GraphQL refuses with status 200."""
        for action, form in MUTATIONS.items():
            if found := re.fullmatch(f"mutation {{ {form} }}", query):
                pod = next((pod for pod in self.living() if pod.id == found[1] and own in (None, pod)), None)
                status, answer = self._act(pod, action, own, "graphql") if pod else problem(404, "no such pod")
                return 200, {"data": {}} if status < 300 else {"errors": [{"message": answer["detail"]}], "data": None}
        self.breaches.append(query)
        return 400, {"errors": [{"message": "GRAPHQL_VALIDATION_FAILED"}]}

    def _act(self, pod, action, own, interface="rest"):
        if own and not self.lets_pod(interface, action):
            return problem(403, "not with this key")
        needs_gpus = action == "start" or not self.resumes_without_gpu
        action = action.split()[0]
        if action not in pod.describe()["actions"]:
            return problem(409, "not in this state")
        if action == "start" and needs_gpus and not pod.host.has_free_gpus:
            return problem(400, NO_FREE_GPUS)
        if action == "start":
            pod.gpus *= needs_gpus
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
