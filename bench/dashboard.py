"""How soon the dashboard draws a large cluster and a large job, and what a large log costs it."""

import asyncio
import json
import shutil
import time
from pathlib import Path

import psutil

from bench.figures import Figure, Target
from bench.load import new_rig
from bench.run import Run
from testbed.browser import chromium, dashboard
from testbed.showcase import job, start_run, sweep

LIST = Figure("Dashboard: a list of 1,000 jobs is drawn (s)", (Target(plus=2),))
JOB = Figure("Dashboard: a job of 1,000 ranks is drawn (s)", (Target(plus=2),))
GROUP = Figure("Dashboard: a group of 100 runs is drawn (s)", (Target(plus=1),))
LOG = Figure("Dashboard: a log of 100 MB shows its end (s)")
MEMORY = Figure("Dashboard: its resident memory with that log (MiB)", (Target(plus=150),))

# From the click to the frame after the one that has every curve.
_CLICK_AND_TIME = """async (link, count) => {
  const began = performance.now();
  link.click();
  while (document.querySelectorAll(".trace").length < count)
    await new Promise(requestAnimationFrame);
  await new Promise(requestAnimationFrame);
  return (performance.now() - began) / 1000;
}"""


async def drawing(run: Run, _: None) -> None:
    count = run.scaled(1000)
    async with new_rig(run, "oarlock") as rig:
        await rig.driver.create([f"job-{number}" for number in range(count - 1)], 1)
        await rig.driver.create(["wide"], count)
        await asyncio.sleep(5)  # The operator's last status writes.
        await asyncio.to_thread(_draw, run, rig.server.kubeconfig, count)
    await asyncio.to_thread(_open_log, run)


def _draw(run: Run, kubeconfig: Path, count: int) -> None:
    flags, folder = (f"--kubeconfig={kubeconfig}", "-A"), run.new_folder("dashboard")
    with chromium() as browser, dashboard(*flags, cwd=folder) as (address, _):
        page = browser.new_page()
        page.goto(address)
        page.locator("tbody tr").first.wait_for()
        wide = page.get_by_role("link", name="wide")
        page.get_by_role("searchbox").fill("wide")
        link = address.partition("#")[0] + str(wide.get_attribute("href"))
        for _repeat in range(run.repeats):
            for figure, url, last in (
                (LIST, address, page.locator("tbody tr").nth(min(count, 200) - 1)),
                (JOB, link, page.locator(".rank").nth(count - 1)),
            ):
                page.goto("about:blank")
                began = time.monotonic()
                page.goto(url)
                last.wait_for()
                run.record(figure, "oarlock", time.monotonic() - began)


def _open_log(run: Run) -> None:
    folder = run.new_folder("log")
    start_run(folder, job("loud", "true")).process.wait()
    with next(folder.glob(".oarlock/runs/*/logs/master-0/0/*.log")).open("w") as log:
        log.writelines(f"step {number:<94}\n" for number in range(run.scaled(1_000_000)))
        log.write("the last line\n")
    flags = f"--kubeconfig={folder}/none"
    with chromium() as browser, dashboard(flags, cwd=folder) as (address, process):
        page = browser.new_page()
        for _repeat in range(run.repeats):
            page.goto(address)
            began = time.monotonic()
            page.get_by_role("link", name="loud").click()
            page.get_by_text("the last line").wait_for()
            run.record(LOG, "oarlock", time.monotonic() - began)
            run.record(MEMORY, "oarlock", psutil.Process(process.pid).memory_info().rss / 2**20)


async def group(run: Run, _: None) -> None:
    await asyncio.to_thread(_draw_group, run, run.scaled(100))


def _draw_group(run: Run, count: int) -> None:
    """The runs are copies of one, each with a curve of the most points that are kept."""
    folder = run.new_folder("group")
    sweep(folder, "0.1")
    (original,) = folder.glob(".oarlock/runs/*")
    for number in range(count):
        copy = shutil.copytree(original, original.with_name(f"trial-{number}"))
        points = [[1e9 + n, n, 1, 0.1 + 0.99 ** (n * (1 + number / 20))] for n in range(256)]
        next(copy.glob("evidence/curve.*")).write_text(json.dumps(points))
    shutil.rmtree(original)
    flags = f"--kubeconfig={folder}/none"
    with chromium() as browser:
        page = browser.new_page()
        for _repeat in range(run.repeats):
            # A new server has read no curve yet.
            with dashboard(flags, cwd=folder) as (address, _):
                page.goto(address)
                link = page.get_by_role("link", name="group rates").first
                link.wait_for()
                seconds = link.evaluate(_CLICK_AND_TIME, count)
                run.record(GROUP, "oarlock", seconds)
