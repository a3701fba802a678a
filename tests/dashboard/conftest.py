import os

import pytest

from testbed.browser import chromium


@pytest.fixture
def alone(tmp_path):
    """Options for a dashboard that has no cluster."""
    env = {key: value for key, value in os.environ.items() if not key.startswith("KUBERNETES_")}
    return {"cwd": tmp_path, "env": env | {"KUBECONFIG": str(tmp_path / "none")}}


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser, request):
    """It must raise no error, and ask only its own server. OARLOCK_SCREENSHOTS keeps a picture."""
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(120_000)
        page.on("pageerror", faults.append)
        page.on("console", lambda said: "Content Security" in said.text and faults.append(said))
        page.on("request", lambda sent: "//127.0.0.1:" in sent.url or faults.append(sent.url))
        yield page
        if folder := os.environ.get("OARLOCK_SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{request.node.name}.png", full_page=True)
        assert not faults
