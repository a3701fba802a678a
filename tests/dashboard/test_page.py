"""The page in a real browser, while real jobs change under it."""

from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from testbed.apiserver import ApiServer
from testbed.browser import dashboard
from testbed.showcase import job, start_run, sweep, training
from tests.support.cluster import Tenant
from tests.support.manifests import pytorch_job
from tests.support.operator import Operator, install_crds

pytestmark = pytest.mark.browser
expect.set_options(timeout=120_000)


@pytest.fixture
def run(tmp_path, alone, page):
    """Starts local runs, once the page shows that there are none."""
    with ExitStack() as stack:
        address, _ = stack.enter_context(dashboard(**alone))
        page.goto(address)
        expect(page.get_by_role("heading", name="No jobs yet")).to_be_visible()
        yield lambda manifest: stack.callback(start_run(tmp_path, manifest).kill)


def test_a_crash_shows_its_line_and_the_next_attempt(run, page):
    run(training("finetune", "crash"))
    page.get_by_role("link", name="finetune").click()

    attempts = page.locator(".timeline li")
    expect(attempts.first).to_contain_text("ValueError: shard <b>17</b> is damaged")
    expect(attempts.nth(1).locator(".training")).to_be_visible()
    expect(page.locator("[data-blame=earlier]")).to_have_text("1 · worker-0")
    expect(page.locator(".plot .trace")).to_have_count(4)
    expect(page.get_by_role("heading", name="Stacks")).to_be_hidden()

    page.get_by_role("button", name="worker-0").click()
    page.get_by_label("Attempt", exact=True).select_option("0")
    page.reload()
    expect(page.get_by_label("Log", exact=True)).to_contain_text("shard <b>17</b> is damaged")
    assert not page.locator("main b").count()


def test_a_hang_shows_its_culprit_and_the_folded_stacks(run, page):
    run(training("stuck-loader", "hang", workers=2))
    page.get_by_role("link", name="stuck-loader").click()

    expect(page.locator(".why")).to_contain_text("Rank 2 (worker-1) is at showcase_rank.py")
    expect(page.locator("[data-blame=now]")).to_contain_text(["2 · worker-1"])
    expect(page.locator(".rank").first).to_contain_text("for rank 2")
    expect(page.locator("summary strong")).to_have_text(["Rank 2", "Rank 0, 1"])
    expect(page.locator(".track .stalled")).to_be_visible()
    expect(page.locator(".plot .trace").first).to_be_attached()


def test_the_list_is_searched_filtered_and_sorted_by_keyboard_and_keeps_that(run, page):
    page.set_viewport_size({"width": 400, "height": 700})
    page.emulate_media(color_scheme="dark")
    for manifest in (job("a-good", "true"), job("b-bad", "false"), job("c-bad", "false")):
        run(manifest)
    names = page.locator("tbody td > a")
    expect(page.locator("tbody .badge.bad")).to_have_count(2)
    expect(page.locator("tbody .badge.succeeded")).to_have_count(1)

    page.keyboard.type("/good")
    expect(names).to_have_text(["a-good"])
    page.get_by_role("searchbox").clear()
    for name in ("Failed", "Job", "Job"):
        page.get_by_role("button", name=name).press("Enter")
    page.reload()
    expect(names).to_have_text(["c-bad", "b-bad"])
    assert page.evaluate("document.documentElement.scrollWidth") == 400
    names.first.press("Enter")
    page.get_by_role("link", name="← Jobs").press("Enter")
    expect(names).to_have_text(["c-bad", "b-bad"])
    page.goto(page.url.partition("#")[0] + "#/job/100%")
    expect(page.get_by_role("heading", name="This job cannot be shown")).to_be_visible()


def test_a_page_whose_process_has_gone_says_that_it_is_out_of_date(tmp_path, alone, page):
    start_run(tmp_path, job("done", "true")).process.wait()
    with dashboard(**alone) as (address, process):
        page.goto(address.partition("#")[0])
        expect(page.locator("main")).to_contain_text("Open the address that oarlock dashboard")
        page.goto(address)
        expect(page.locator("#pulse")).to_have_text("Live")
        process.kill()
        expect(page.get_by_role("alert")).to_contain_text("does not answer. What you see is from")
    expect(page.get_by_role("link", name="done")).to_be_visible()


def test_a_queued_job_is_admitted_and_then_its_cluster_is_lost(tmp_path, page):
    queued = pytorch_job("queued", suspend=True)
    queued["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "research"}
    (tmp_path / "server").mkdir()
    with ExitStack() as later:
        with ApiServer(tmp_path / "server") as server:
            install_crds(server)
            tenant = Tenant(server)
            flags = f"--kubeconfig={server.kubeconfig}", f"--namespace={tenant.namespace}"
            page.goto(later.enter_context(dashboard(*flags, cwd=tmp_path))[0])
            with Operator(server):
                tenant.create(queued)
                page.get_by_role("link", name="queued").click()
                expect(page.locator(".why")).to_contain_text("Kueue has not admitted it")
                expect(page.locator(".track .waiting")).to_be_visible()
                expect(page.locator(".about")).to_contain_text("set the annotation")

                tenant.edit(queued, {"spec": {"runPolicy": {"suspend": False}}})
                for number, pod in enumerate(tenant.pods(queued, count=3)):
                    tenant.bind(pod, f"node-{number % 2}")
                    tenant.start(pod)
                expect(page.locator(".node small")).to_have_text(["node-0", "node-1"])
                expect(page.locator(".rank.running")).to_have_count(3)

        expect(page.locator("#pulse")).to_have_text("Out of date")
        page.get_by_role("link", name="Jobs").click()
        expect(page.get_by_role("alert")).to_contain_text("The cluster cannot be read")
        expect(page.get_by_role("link", name="queued")).to_be_visible()


def test_twenty_tabs_follow_a_progress_bar(run, page, tmp_path):
    script = (
        r"printf '\033(B%3000s\n' x; printf '\r10%%\r20%%';"
        r" until [ -e go ]; do sleep 0.2; done; printf '\r90%%'; sleep 600"
    )
    run(job("bar", "sh", "-c", script, workers=0))
    page.get_by_role("link", name="bar").click()
    expect(page.locator(".log div")).to_have_text(["… 1,000 more characters", "20%"])
    tabs = [page, *(page.context.new_page() for _ in range(19))]
    for tab in tabs[1:]:
        tab.goto(page.url)
    (tmp_path / "go").touch()
    for tab in tabs:
        expect(tab.locator(".log div").last).to_have_text("90%")
        expect(tab.locator("#pulse")).to_have_text("Live")


def test_a_group_is_compared_by_keyboard_on_a_narrow_screen(run, page, tmp_path):
    page.set_viewport_size({"width": 400, "height": 800})
    sweep(tmp_path, "0.01,0.1,9,0.03")
    page.get_by_role("link", name="group rates").first.press("Enter")
    rates = page.locator("tbody td:nth-child(2)")
    expect(rates).to_have_text(["0.1", "0.03", "0.01", "9"])
    expect(page.locator("tbody tr").last).to_contain_text("diverged")
    expect(page.locator(".plot .trace")).to_have_count(4)

    page.get_by_role("button", name="loss").press("Enter")
    expect(rates).to_have_text(["0.01", "0.03", "0.1", "9"])
    page.get_by_role("button", name="accuracy").press("Enter")
    page.get_by_label("Number").press("ArrowDown")
    page.reload()
    expect(page.locator("figcaption")).to_contain_text("accuracy")
    expect(rates).to_have_text(["0.1", "0.03", "0.01", "9"])
    page.locator("tbody a").first.focus()
    expect(page.locator(".trace.faint")).to_have_count(3)
    assert page.evaluate("document.documentElement.scrollWidth") == 400


def test_the_page_keeps_up_with_a_cluster_that_changes_under_it(tmp_path, page):
    again = job("again", "train", workers=0)
    again["spec"]["runPolicy"] = {"backoffLimit": 0}

    def submit():
        tenant.create(again)
        (pod,) = tenant.pods(again, count=1)
        tenant.bind(pod)
        tenant.start(pod)
        return pod

    def delete():
        """With what it owns, since this server has no garbage collector."""
        tenant.kubectl("delete", "pytorchjobs,services", "--all")

    def fail(log):
        tenant.finish(submit(), code=1, log=log)
        tenant.wait(again, phase="Failed")
        tenant.delete("pods", "again-master-0", grace=0)

    (tmp_path / "server").mkdir()
    with ExitStack() as stack:
        server = stack.enter_context(ApiServer(tmp_path / "server"))
        install_crds(server)
        tenant = Tenant(server)
        crd = tenant.kubectl("get", "crd", "pytorchjobs.kubeflow.org", "-o", "json")
        tenant.kubectl("delete", "crd", "pytorchjobs.kubeflow.org")
        flags = f"--kubeconfig={server.kubeconfig}", f"--namespace={tenant.namespace}"
        errors = stack.enter_context((tmp_path / "errors").open("w"))
        page.goto(stack.enter_context(dashboard(*flags, cwd=tmp_path, stderr=errors))[0])
        expect(page.get_by_role("heading", name="No jobs yet")).to_be_visible()
        tenant.kubectl("create", "-f", "-", input=crd.stdout)
        server.wait_for_crds()
        log = page.locator(".log")
        with Operator(server):
            fail("ValueError: first")
            page.get_by_role("link", name="again").click()
            expect(log).to_contain_text("first")
            delete()
            fail("ValueError: second")
            expect(log).to_contain_text("second")
            expect(log).not_to_contain_text("first")

        server.restart(meanwhile=lambda: choose_in_an_outage(page))
        expect(page.locator(".logs .toolbar")).to_contain_text("ended")
        expect(log).to_contain_text("second")

        with Operator(server):
            delete()
            submit()
            expect(page.locator(".stats")).to_contain_text("1 of 1")
        tenant.delete("pods", "again-master-0", grace=0)
        expect(page.locator(".why")).to_contain_text("No operator is serving this job")
        expect(page.locator(".stats")).to_contain_text("0 of 1")
    assert "Traceback" not in (tmp_path / "errors").read_text()


def choose_in_an_outage(page):
    page.get_by_label("Attempt", exact=True).select_option("0")
    expect(page.locator(".logs .toolbar")).to_contain_text("Trying again")
    expect(page.locator("#pulse")).to_have_text("Out of date")
