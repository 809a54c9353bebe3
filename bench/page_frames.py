"""How soon a stored page shows, how long its frames take while zooming, and whether a spike shows.

Chromium runs without a GPU, so the page's own thread also rasterises its canvases.
"""

import shutil
from collections.abc import Iterator
from pathlib import Path
from statistics import median, quantiles

from harness import Bench, Figure
from playwright.sync_api import Page, sync_playwright

FRAME_MS = 16
ZOOM_STEPS = 30
SPIKE_PIXELS = 8
SPIKE_AT = 0.95  # of the run, where scale/cluster.c puts it

# The page sets this mark once the verdict and the charts in view are drawn, with their data.
SHOWN = """() => new Promise((resolve) => new PerformanceObserver((marks) =>
  resolve(marks.getEntries()[0].startTime)).observe({ type: "mark", buffered: true }))"""

# A frame lasts from the wheel's event until its script, layout, painting and commit are done.
ZOOM = """async (steps) => {
  const canvas = document.getElementById("ticks");
  const box = canvas.getBoundingClientRect();
  const times = [];
  for (let i = 0; i < 2 * steps; i++) {
    const before = performance.now();
    let began;
    requestAnimationFrame(() => (began = performance.now()));
    canvas.dispatchEvent(new WheelEvent("wheel", {
      deltaY: i < steps ? -20 : 20, ctrlKey: true, bubbles: true, cancelable: true,
      clientX: box.left + box.width * 0.6, clientY: box.top,
    }));
    const handling = performance.now() - before;
    await new Promise((resolve) => requestAnimationFrame(() =>
      scheduler.postTask(resolve, { priority: "user-blocking" })));
    times.push(handling + performance.now() - began);
  }
  return times;
}"""

# The longest upright stroke at a share of the time axis, with nothing drawn on either side of it.
SPIKE = """(canvas, share) => {
  const [left, right] = [132, canvas.width - 76];
  const at = Math.round(left + share * (right - left));
  const { data, width, height } = canvas.getContext("2d")
    .getImageData(0, 0, canvas.width, canvas.height);
  const inked = (x, y) => {
    const [r, g, b, a] = data.subarray(4 * (y * width + x));
    return a === 255 && Math.min(r, g, b) < 128;
  };
  let longest = 0;
  for (let x = at - 2; x <= at + 2; x++)
    for (let y = 0, length = 0; y < height; y++) {
      length = inked(x, y) && !inked(x - 8, y) && !inked(x + 8, y) ? length + 1 : 0;
      longest = Math.max(longest, length);
    }
  return longest;
}"""


def settle(page: Page) -> None:
    page.wait_for_timeout(100)
    page.wait_for_selector("main[aria-busy=false]")


def spike_height(page: Page) -> float:
    heights = []
    for canvas in page.locator("[data-chart^=memory] canvas").all():
        canvas.scroll_into_view_if_needed()
        settle(page)
        heights.append(float(canvas.evaluate(SPIKE, SPIKE_AT)))
    return max(heights)


def zoom_frames(page: Page) -> list[list[float]]:
    """The frames' milliseconds, for each screenful of rows."""
    box = page.locator("#timeline").evaluate("(rows) => [rows.offsetTop, rows.offsetHeight]")
    screens = []
    for top in range(box[0], box[0] + max(1, box[1] - 400), 800):
        page.evaluate("(top) => scrollTo(0, top)", top)
        settle(page)
        screens.append(page.evaluate(ZOOM, ZOOM_STEPS))
    return screens


def page_figures(bench: Bench, report: Path) -> Iterator[Figure]:
    empty = bench.new_path(".html")
    empty.write_text(
        "<script>requestAnimationFrame(() => performance.mark('first screen'))</script>"
    )
    with sync_playwright() as driver:
        program = shutil.which("chromium")
        browser = driver.chromium.launch(executable_path=program, args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 1440, "height": 900})

        def shown_ms(path: Path) -> float:
            page.goto("about:blank")
            page.goto(path.resolve().as_uri())
            return float(page.evaluate(SHOWN))

        floor, shown = (median(shown_ms(one) for _ in bench.rounds(5)) for one in (empty, report))
        spike = spike_height(page)
        screens = zoom_frames(page)
        browser.close()

    yield Figure("page, first paint", shown, "ms", "empty page", floor, "<= 1 s", shown <= 1000)
    slowest = max(map(median, screens))
    slow = quantiles([frame for frames in screens for frame in frames], n=20)[-1]
    for name, value in (("median, slowest screen", slowest), ("95th percentile", slow)):
        title = f"zoom frame, {name}"
        yield Figure(title, value, "ms", "60 Hz", 1000 / 60, "<= 16 ms", value <= FRAME_MS)
    met = spike >= SPIKE_PIXELS
    yield Figure("page, spike of one sample", spike, "px", "visible", SPIKE_PIXELS, ">= 8 px", met)
