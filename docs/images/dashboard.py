"""Take the README's picture of the dashboard from a real store. Needs Playwright and Chromium.

python docs/images/dashboard.py [NAME] [--storage URL] [--trial T] [--out FILE.png]
"""

import argparse
import queue
import shutil
import threading
from pathlib import Path

from playwright.sync_api import sync_playwright

from mnistsearch.api.dashboard import dashboard
from mnistsearch.store import Store

parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
parser.add_argument("name", nargs="?", help="the study; by default the newest")
parser.add_argument("--storage")
parser.add_argument("--trial", type=int, help="show this trial's page in place of the front")
parser.add_argument("--out", type=Path, default=Path(__file__).with_suffix(".png"))
options = parser.parse_args()

study = Store(options.storage, create=False).study(options.name)
addresses: queue.Queue[str] = queue.Queue()
settings = {"storage": options.storage, "port": 0, "on_ready": addresses.put}
threading.Thread(target=dashboard, kwargs=settings, daemon=True).start()
address = f"{addresses.get(timeout=60)}/dashboard/studies/{study.id}"

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    height = 640 if options.trial is None else 1000
    tab = browser.new_page(viewport={"width": 1280, "height": height}, device_scale_factor=1.5)
    if options.trial is None:
        tab.goto(address)
        tab.wait_for_selector('[id="user-defined-plot:front"] .point')
    else:
        tab.goto(f"{address}/trials?numbers={options.trial}")
        tab.wait_for_selector('img[alt="Learning curves"]')
    tab.wait_for_load_state("networkidle")
    tab.screenshot(path=options.out)
print(options.out)
