"""A matplotlib backend that clicks on the last `x` and `o`, and says what the window holds."""

import json
from pathlib import Path

from matplotlib import pyplot
from matplotlib.backend_bases import FigureManagerBase, MouseEvent
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex


class Manager(FigureManagerBase):
    @classmethod
    def pyplot_show(cls, *, block):
        pyplot.gcf().canvas.manager.show()

    def show(self):
        canvas = self.canvas
        (axes,) = canvas.figure.axes
        canvas.draw()
        for line in axes.lines:
            if line.get_marker() in ("x", "o"):
                place = axes.transData.transform(line.get_xydata()[-1])
                event = MouseEvent("button_press_event", canvas, *place, button=1)
                canvas.callbacks.process(event.name, event)
        box, *labels = sorted(axes.texts, key=lambda text: -text.zorder)
        legend = axes.get_legend()
        seen = {
            "paper": to_hex(axes.get_facecolor()),
            "unit": axes.get_ylabel(),
            "names": [text.get_text() for text in legend.get_texts()],
            "legend": legend.get_window_extent()
            .transformed(axes.transAxes.inverted())
            .min.tolist(),
            "starts": [
                lines.get_segments()[0][0].tolist()
                for lines in axes.collections
                if hasattr(lines, "get_segments")
            ],
            "labels": [[one.get_text().strip(), one.get_rotation(), *one.xyann] for one in labels],
            "box": box.get_text(),
        }
        Path("seen.json").write_text(json.dumps(seen))


class FigureCanvas(FigureCanvasAgg):
    manager_class = Manager
