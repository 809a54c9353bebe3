"""Keeps NVIDIA's `nvtx` package as harmless under floodline as it is with no tool.

Once a tool is attached, that package keeps every different message for good, and raises for
colours and payloads that it cannot convert. floodline records neither of the two.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable

_MESSAGES_KEPT = 4096


def _ignore_payload(attributes: object, payload: object) -> None:
    pass


class _PayloadIgnorers(dict[type, object]):
    def get(self, kind: object, default: object = None) -> Callable[[object, object], None]:
        return _ignore_payload


def _any_color(color: object = None) -> int:
    return 0


def install() -> None:
    """Does nothing under another tool, and passes over what a release of the package lacks."""
    tool = os.path.basename(os.environ.get("NVTX_INJECTION64_PATH", ""))
    library = sys.modules.get("nvtx._lib.lib")
    if tool != "libfloodline-nvtx.so" or library is None:
        return
    names = vars(library)
    if "color_to_hex" in names:
        names["color_to_hex"] = _any_color
    if "_payload_setters" in names:
        names["_payload_setters"] = _PayloadIgnorers()
    cached = getattr(names.get("Domain"), "get_registered_string", None)
    if register := getattr(cached, "__wrapped__", None):
        # Registering a message again gives the same handle, so it may be forgotten.
        names["Domain"].get_registered_string = functools.lru_cache(_MESSAGES_KEPT)(register)
