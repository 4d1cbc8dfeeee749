"""Keep nested lists and dicts of tensors in a safetensors file, so that reading it runs no code.

The nesting goes into the file's header as JSON, in which each container or tensor is an object
with one key: its kind.
"""

import json
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch

from scba.support.outputs import atomic_output, text_kind

_HEADER_KEY = "scba-checkpoint"
_KIND = text_kind("a checkpoint", rf'.{{1,8}}{{"__metadata__":{{"{_HEADER_KEY}"')
_CONTAINERS = {"dict": dict, "list": list, "tuple": tuple}


def write(path: Path, state: Any) -> None:
    """Write the file whole or not at all."""
    tensors: dict[str, torch.Tensor] = {}

    def packed(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            if value.ndim == 2 and not value.is_contiguous() and value.T.is_contiguous():
                return {"transpose": packed(value.T)}  # the layout decides how products round
            name = str(len(tensors))
            tensors[name] = value.detach().to("cpu", copy=True).contiguous()
            return {"tensor": name}
        for kind, container in _CONTAINERS.items():
            if isinstance(value, container):
                items = value.items() if isinstance(value, dict) else value
                return {kind: [packed(item) for item in items]}
        return value

    header = {_HEADER_KEY: json.dumps(packed(state))}
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_output(path, kind=_KIND) as temporary:
        temporary.write_bytes(safetensors.torch.save(tensors, header))


def read(path: Path) -> Any:
    """Return what `write` was given, with its tensors on the CPU."""
    with safetensors.safe_open(path, "pt") as file:

        def unpacked(node: dict[str, Any]) -> Any:
            [(kind, content)] = node.items()
            if kind == "tensor":
                return file.get_tensor(content).clone()  # lets go of the file
            return content.T if kind == "transpose" else _CONTAINERS[kind](content)

        return json.loads(file.metadata()[_HEADER_KEY], object_hook=unpacked)
