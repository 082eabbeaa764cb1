"""What RunPod's REST API 2.0.0 accepts, for the calls that stallwatch makes. No looser than the published schema."""

import json
import os
from pathlib import Path

from jsonschema import Draft202012Validator


def _object(required, **members):
    return {"type": "object", "required": required.split(), "properties": members, "additionalProperties": False}


_TEXT = {"type": "string"}
_REQUESTS = {
    "CreatePodRequest": _object(
        "name image gpu",
        name={"type": "string", "minLength": 1},
        image=_TEXT,
        args=_TEXT,
        gpu=_object(
            "id",
            id=_TEXT,
            count={"type": "integer", "minimum": 1},
            minCudaVersion={"type": "string", "pattern": r"^\d+\.\d+$"},
        ),
        cloud={"enum": ["SECURE", "COMMUNITY"]},
        disk={"type": "integer", "minimum": 1},
        env={"type": "object", "additionalProperties": _TEXT},
        ports={"type": "array", "items": {"type": "string", "pattern": "^[0-9]+/(tcp|http)$"}},
        mounts=_object(
            "",
            persistent=_object("size path", size={"type": "integer", "minimum": 10}, path=_TEXT),
            network={"type": "array", "maxItems": 1, "items": _object("volumeId path", volumeId=_TEXT, path=_TEXT)},
        ),
        dataCenterIds={"type": "array", "items": _TEXT},
        startSsh={"type": "boolean"},
    ),
    "PodActionRequest": _object("action", action={"enum": ["start", "stop", "restart", "terminate"]}),
}

# If a copy of RunPod's openapi.json is given, requests and mock responses are also validated against it.
_PUBLISHED = json.loads(Path(os.environ["RUNPOD_OPENAPI"]).read_text()) if "RUNPOD_OPENAPI" in os.environ else None


def violations(name, body):
    schemas = [_REQUESTS[name]] if name in _REQUESTS else []
    if _PUBLISHED:
        schemas.append({"$ref": f"#/components/schemas/{name}", "components": _PUBLISHED["components"]})
    return [error.message for schema in schemas for error in Draft202012Validator(schema).iter_errors(body)]
