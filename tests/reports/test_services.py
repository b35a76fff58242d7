"""The pages in a real browser, and the documented alert on a real server."""

import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import pytest

from nightloom.scripted import bash, call, say
from tests.reports.browser import browser_page
from tests.support.runs import finish, wait_for

pytestmark = pytest.mark.services

SCRIPT = "<script>window.ran=1</script>"
MARKUP = f'{SCRIPT} <img id="planted" src=x> ![planted](y) [planted](z) **bold** | cell'
MANUAL = Path(__file__).parents[2] / "docs/dashboard.md"


@pytest.fixture
def run_there(prefect_on_postgres, spawn, job_file):
    def start(**settings):
        environment = os.environ | {"PREFECT_API_URL": prefect_on_postgres.api_url}
        return finish(spawn("run", "--job", job_file(**settings), "--json", env=environment))

    return start


def assert_all_is_text(page):
    page.get_by_text(SCRIPT).locator("visible=true").first.wait_for()
    assert page.evaluate("window.ran") is None
    assert page.locator("#planted, img[alt=planted], a[href=z], strong:text('bold')").count() == 0


def test_markup_stays_text_on_prefects_pages_and_in_the_report(
    prefect_on_postgres, run_there, outgrowing, cli
):
    steps = bash(f"echo '{MARKUP}' | tee page.html"), call("give_up", reason=MARKUP)
    _, settings = outgrowing(*steps)
    done = run_there(task=MARKUP, verify=f"test -f page.html # {MARKUP}", **settings)
    assert done.outcome == "blocked"
    latest = {"artifacts": {"type": {"any_": ["markdown"]}}, "sort": "CREATED_DESC"}
    closing = httpx.post(f"{prefect_on_postgres.api_url}/artifacts/filter", json=latest).json()[0]

    with browser_page() as page:
        page.goto(Path(cli("report", done.session).out.strip()).as_uri())
        assert_all_is_text(page)
        page.locator(".result summary").nth(-2).click()
        assert page.locator(".result pre").nth(-2).inner_text() == MARKUP
        frame = page.locator(".divider img").first
        assert not frame.is_visible()
        page.locator(".divider summary").click()
        frame.scroll_into_view_if_needed()
        wait_for(lambda: frame.evaluate("image => image.naturalWidth"))
        assert len([url for url in page.requested if not url.startswith("data:")]) == 1

        page.goto(f"{prefect_on_postgres.url}/runs/flow-run/{closing['flow_run_id']}")
        page.get_by_text("repo:billing").first.wait_for()
        page.get_by_text("Blocked").first.wait_for()
        assert_all_is_text(page)
        page.get_by_role("tab", name="Details").click()
        assert_all_is_text(page)
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("blocked · 11 turns").wait_for()
        assert_all_is_text(page)

        page.goto(f"{prefect_on_postgres.url}/artifacts/artifact/{closing['id']}")
        chart = page.get_by_alt_text("Tokens in context, by turn")
        wait_for(lambda: chart.evaluate("image => image.naturalWidth"))
        assert_all_is_text(page)
        assert MARKUP in page.locator("blockquote").inner_text().replace("\N{WORD JOINER}", "")
        assert page.locator("tbody td").count() == 3


@pytest.fixture
def webhook():
    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            server.received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.received = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_the_documented_alert_fires_for_a_failure_and_not_for_a_success(
    prefect_on_postgres, run_there, play, webhook
):
    [script] = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    environment = os.environ | {
        "PREFECT_API_URL": prefect_on_postgres.api_url,
        "ALERT_URL": f"http://127.0.0.1:{webhook.server_port}",
    }
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    try:
        play([say("Nothing to do.")])
        assert run_there().code == 0
        failed = run_there(verify="false", attempts=1)
        assert wait_for(lambda: webhook.received) == [
            {"text": f"billing: checks-failed. nightloom report {failed.session}"}
        ]
    finally:
        delete = ["automation", "delete", "A Nightloom session failed"]
        prefect = [sys.executable, "-m", "prefect", "--no-prompt"]
        subprocess.run([*prefect, *delete], env=environment, check=True)
