"""Writes what a bundle of `diagnose --native-history` has beside its snapshot.

The arguments are the bundle's folder, and the GPU as the job counted it.
"""

from __future__ import annotations

import importlib.util
import json
import pickle
import runpy
import sys
from pathlib import Path
from typing import Any, NoReturn
from warnings import simplefilter

PAGE = "cuda_allocator_state_history.html"
VIEWS = {
    "cuda_allocator_segments.txt": "segsum",
    "cuda_allocator_trace.txt": "trace",
    PAGE: "trace_plot",
}


class PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"a snapshot has no {module}.{name}")


def live_blocks(snapshot: dict[str, Any], device: int) -> list[dict[str, Any]]:
    """Each is named by the lines that allocated it, innermost first."""
    found = []
    for segment in snapshot.get("segments", ()):
        address = segment.get("address", 0)
        for block in segment.get("blocks", ()) if segment.get("device", 0) == device else ():
            if block.get("state") == "active_allocated":
                frames = block.get("frames") or ()
                size = block.get("requested_size", block["size"])
                found.append(
                    {
                        "storage_ptr": hex(address),
                        "storage_ptr_int": address,
                        "size_bytes": size,
                        "segment_address": hex(segment.get("address", 0)),
                        "stream": segment.get("stream"),
                        "names": [name_of(frame) for frame in own_frames(frames)[:3]],
                        "tensor_count": 1,
                        "tensors": [{"device": f"cuda:{device}", "size_bytes": size}],
                    }
                )
            address += block["size"]
    return found


def own_frames(frames: Any) -> list[dict[str, Any]]:
    own = [frame for frame in frames if "-packages/" not in frame.get("filename", "")]
    return own or list(frames)


def name_of(frame: dict[str, Any]) -> str:
    return f"{Path(frame.get('filename', '')).name}:{frame.get('line')} in {frame.get('name')}"


def write_views(folder: Path, snapshot: dict[str, Any], device: int) -> list[str]:
    """Returns warnings. PyTorch's viewer stands alone, which saves importing all of PyTorch."""
    torch = importlib.util.find_spec("torch")
    if not torch or not torch.origin:
        return ["no Python here has PyTorch, whose code writes " + ", ".join(VIEWS)]
    simplefilter("ignore", FutureWarning)  # only older viewers need to be told the device
    warnings = []
    for name, function in VIEWS.items():
        try:
            viewer = runpy.run_path(str(Path(torch.origin).parent / "cuda" / "_memory_viz.py"))
            text = viewer[function](snapshot, *([device] if name == PAGE else []))
        except Exception as error:
            warnings.append(f"{name}: {type(error).__name__}: {error}")
        else:
            (folder / name).write_text(text, encoding="utf-8", errors="replace")
    return warnings


def main() -> None:
    folder, device = Path(sys.argv[1]), int(sys.argv[2])
    with (folder / "cuda_allocator_snapshot.pickle").open("rb") as file:
        snapshot = PlainUnpickler(file).load()
    blocks, warnings = live_blocks(snapshot, device), write_views(folder, snapshot, device)
    pointers = {"device_index": device, "storage_pointer_count": len(blocks)}
    counts = pointers | {"attributed_allocation_count": len(blocks)}
    metadata = {
        "history_recorded": True,
        "warning_count": len(warnings),
        "warnings": warnings,
        "trace_html_written": (folder / PAGE).exists(),
        "annotated_trace_html_written": any(folder.glob("*_annotated.html")),
    }
    for name, contents in {
        "cuda_tensor_attribution.json": pointers | {"attributed_storage_pointers": blocks},
        "cuda_allocation_attribution.json": counts | {"attributed_allocations": blocks},
        "cuda_native_debug_metadata.json": metadata | counts,
    }.items():
        (folder / name).write_text(json.dumps(contents, indent=2))


if __name__ == "__main__":
    main()
