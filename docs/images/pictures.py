"""Take the docs' pictures of the dashboard and the report, from a real search of MNIST.

    python docs/images/pictures.py [NAME]

Run it in the folder of the search. It needs Playwright and Chromium.
"""

import argparse
import queue
import shutil
import tempfile
import threading
from pathlib import Path

from playwright.sync_api import sync_playwright

import mnistsearch

HERE = Path(__file__).parent
#: A 2, as places on the canvas.
DIGIT = (100, 110), (125, 75), (170, 62), (215, 80), (225, 125), (190, 180), (105, 262), (250, 255)

parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
parser.add_argument("name", nargs="?", help="the study; by default the newest")
study = mnistsearch.get_study(parser.parse_args().name)

addresses: queue.Queue[str] = queue.Queue()
settings = {"port": 0, "on_ready": addresses.put}
threading.Thread(target=mnistsearch.dashboard, kwargs=settings, daemon=True).start()
address = addresses.get(timeout=60)

with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    tab = browser.new_page(viewport={"width": 1280, "height": 820}, device_scale_factor=1.25)
    tab.set_default_timeout(300_000)

    tab.goto(f"{address}/dashboard/studies/{study.id}")
    tab.wait_for_selector("#graph-timeline .point")
    tab.screenshot(path=HERE / "dashboard.png")

    tab.set_viewport_size({"width": 1080, "height": 640})
    tab.goto(f"{address}/try/{study.id}/{study.front()[-1].number}")
    box = tab.locator("canvas").bounding_box()
    for at, (x, y) in enumerate(DIGIT):
        tab.mouse.move(box["x"] + x, box["y"] + y)
        if at == 0:
            tab.mouse.down()
    tab.mouse.up()
    tab.wait_for_selector("#label")
    tab.screenshot(path=HERE / "try.png")

    tab.set_viewport_size({"width": 1080, "height": 1040})
    tab.goto(mnistsearch.report(study, folder).as_uri())
    tab.screenshot(path=HERE / "report.png")
