"""Draws for `floodline plot` and `compare`.

Its arguments are the format, and the descriptor to write to. Its input is one JSON object with
`kind`, `style` and `documents`.
"""

from __future__ import annotations

import gc
import importlib
import json
import logging
import os
import sys
import warnings


def main() -> None:
    # It needs no backend, no threads, and no word about a home where it cannot keep its cache.
    os.environ.pop("MPLBACKEND", None)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    gc.disable()  # it would only cost time
    # These load while the program is still reading.
    import matplotlib

    from . import sheet  # noqa: F401
    from .style import Style

    request = json.load(sys.stdin.buffer)
    matplotlib.rcdefaults()
    matplotlib.rcParams.update({"pdf.fonttype": 42, "svg.hashsalt": "floodline"})
    style = Style(**request["style"])
    figure = importlib.import_module(f".{request['kind']}", __package__).draw(
        request["documents"], style
    )
    with open(int(sys.argv[2]), "wb") as file:
        figure.savefig(file, format=sys.argv[1])
    gc.freeze()  # or Python would go through it all as it exits


if __name__ == "__main__":
    main()
