"""Who gets data from `oarlock dashboard`, and which."""

import socket
import subprocess
import sys

import psutil
import pytest
import requests

from testbed.browser import dashboard
from testbed.showcase import job, start_run

ROUTES = ["/api/jobs", "/api/job?id={id}", "/api/logs?id={id}&replica=master-0"]


class Site:
    def __init__(self, address, process):
        self.root, _, self.token = address.partition("/#token=")
        self.process, self.authorised = process, {"Authorization": f"Bearer {self.token}"}
        self.id = self.get("/api/jobs").json()["jobs"][0]["id"]

    def get(self, path, headers=None, method="GET"):
        with requests.Session() as session:
            session.trust_env = False
            headers = self.authorised if headers is None else headers
            return session.request(method, self.root + path, headers=headers, timeout=60)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    assert start_run(folder, job("private", "echo", "private output")).process.wait() == 0
    with dashboard(f"--kubeconfig={folder}/none", cwd=folder) as started:
        yield Site(*started)


@pytest.mark.parametrize("route", ROUTES)
def test_only_a_request_with_the_token_from_the_page_itself_gets_data(site, route):
    path, port = route.format(id=site.id), site.root.rpartition(":")[2]
    assert "private" in site.get(path).text
    for headers, status in [
        ({}, 401),
        ({"Authorization": "Bearer guess"}, 401),
        (site.authorised | {"Host": f"rebound.example:{port}"}, 403),
        (site.authorised | {"Host": f"localhost.rebound.example:{port}"}, 403),
        (site.authorised | {"Origin": "https://other.example"}, 403),
        (site.authorised | {"Origin": "http://127.0.0.1:1"}, 403),
        (site.authorised | {"Origin": "null"}, 403),
    ]:
        reply = site.get(path, headers)
        assert (reply.status_code, "private" in reply.text) == (status, False), headers


def test_it_works_through_a_forwarded_port(site):
    forwarded = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert site.get("/api/jobs", site.authorised | forwarded).ok


def test_it_listens_on_loopback_alone_and_changes_nothing(site):
    listening = psutil.Process(site.process.pid).net_connections()
    assert {one.laddr.ip for one in listening if one.status == "LISTEN"} == {"127.0.0.1"}
    assert site.get("/api/jobs", method="POST").status_code == 405


def test_the_page_itself_holds_no_token_and_forbids_other_sources(site):
    reply = site.get("/", {})
    assert site.token not in reply.text and not reply.cookies
    assert reply.headers["Content-Security-Policy"].startswith("default-src 'none'")


def test_an_id_names_no_other_folder(site):
    assert site.get(f"/api/job?id=local/../runs/{site.id[6:]}").status_code == 404


def test_a_port_that_is_taken_is_named(alone):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        argv = [sys.executable, "-m", "oarlock", "dashboard", "--no-browser", f"--port={port}"]
        ended = subprocess.run(argv, capture_output=True, text=True, **alone)
    assert ended.returncode and f"port {port} is in use: give another" in ended.stderr
