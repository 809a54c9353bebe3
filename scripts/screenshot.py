"""Records examples/train.py under a memory limit, and takes the README's picture of its page.

Usage: PYTHONPATH=bench .venv/bin/python scripts/screenshot.py build/floodline docs/report.png
It needs Chromium, PyTorch, and root for a memory cgroup and a host name of the job's own.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cgroups import find_own_cgroup
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parent.parent
LIMIT = 1 << 30
WIDTH = 1360
AS_NODE = ["unshare", "--uts", "sh", "-c", 'hostname node01 && exec "$@"', "sh"]


def record(floodline: Path, folder: Path) -> None:
    own = find_own_cgroup()
    if not own or not own.can_have_children():
        sys.exit("No memory cgroup can be made here, so the kernel would not kill the job.")
    shutil.copy(ROOT / "examples/train.py", folder)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    command = [*AS_NODE, floodline, "run", "-o", "job.flood", "--", "python", "train.py"]
    # Libraries that are not yet cached would count against the limit, and the job would thrash.
    subprocess.run([sys.executable, "train.py", "--steps", "2"], cwd=folder, check=True)
    group = own.add_child()
    try:
        group.limit(LIMIT)
        subprocess.run(group.wrap(command), cwd=folder, env=os.environ | {"PATH": path})
    finally:
        while not group.try_remove():
            time.sleep(0.1)


def photograph(report: Path) -> bytes:
    with sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-lcd-text"]
        )
        page = browser.new_page(viewport={"width": WIDTH, "height": 2200})
        page.goto(report.as_uri())
        page.wait_for_selector("main[aria-busy=false]")
        for section in ("Host", "Counters"):
            page.get_by_role("button", name=section, exact=True).click()
        page.locator("[data-chart] canvas").first.hover(position={"x": 820, "y": 125})
        page.wait_for_timeout(500)
        page.wait_for_selector("main[aria-busy=false]")
        bottom = page.locator("#blocks > *").first.evaluate("(e) => e.offsetTop + e.offsetHeight")
        return page.screenshot(clip={"x": 0, "y": 0, "width": WIDTH, "height": bottom + 10})


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    floodline, output = (Path(word).resolve() for word in sys.argv[1:])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        record(floodline, folder)
        subprocess.run([floodline, "report", "job.flood", "-o", "job.html"], cwd=folder, check=True)
        output.write_bytes(photograph(folder / "job.html"))


if __name__ == "__main__":
    main()
