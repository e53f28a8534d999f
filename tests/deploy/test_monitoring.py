"""The dashboard and the alert rules, against a real Prometheus that scrapes two nodes."""

import json
import math
import re
import subprocess
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import httpx
import pytest

from tests.harness.gateway import MODELS, Gateway, eventually
from tests.harness.provider import Provider, answer, status, usage
from tests.harness.servers import program, spare_port

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
ALERTS = ROOT / "deploy/prometheus/alerts.yml"
RULE_TESTS = ROOT / "deploy/prometheus/rules.test.yml"
DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())
PANELS = {
    panel["title"]: [target["expr"] for target in panel["targets"]]
    for panel in DASHBOARD["panels"]
    if panel["type"] != "row"
}
VARIABLES = {"$job": "tallygate", "$instance": ".+", "$__rate_interval": "5m", "$__range": "5m"}
METRICS_KEY = "metrics-key-of-the-tests"


class Prometheus:
    def __init__(self, folder, nodes):
        job = {
            "job_name": "tallygate",
            "scrape_interval": "200ms",
            "authorization": {"credentials": METRICS_KEY},
            "static_configs": [{"targets": [f"127.0.0.1:{node.port}" for node in nodes]}],
        }
        config = {"rule_files": [str(ALERTS)], "scrape_configs": [job]}
        (folder / "prometheus.yml").write_text(json.dumps(config))
        address = f"127.0.0.1:{spare_port()}"
        options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=error"]
        command = [program("prometheus"), f"--web.listen-address={address}", *options]
        self.process = subprocess.Popen(command, cwd=folder)
        self.http = httpx.Client(base_url=f"http://{address}/api/v1", trust_env=False, timeout=60)

    def values(self, query):
        for name, value in VARIABLES.items():
            query = query.replace(name, value)
        with suppress(httpx.ConnectError):  # it is still starting, as it is at a 503
            response = self.http.get("/query", params={"query": query})
            if response.status_code != 503:
                assert response.is_success, response.text
                return [float(found["value"][1]) for found in response.json()["data"]["result"]]
        return []

    def catch_up(self, nodes):
        counted = sum(node.metric("tallygate_requests_total") for node in nodes)
        eventually(lambda: self.values("sum(tallygate_requests_total)") == [counted], 60)

    def stop(self):
        self.http.close()
        self.process.kill()
        self.process.wait()


def send_every_kind_of_traffic(node):
    provider = node.provider
    provider.reset()
    provider.always(answer(counts=usage(prompt_tokens_details={"cached_tokens": 4})))
    node.key("ann").chat(model="flagship")
    node.key("ann").chat(model="missing")
    provider.next(status(500))
    node.key("ann").chat(model="light", service_tier="priority")
    provider.next(status(400))
    node.key("ann").chat(model="light")


@pytest.fixture(scope="module")
def nodes(tmp_path_factory, shared_provider):
    spent = '[plans.spent]\nlimits = [{ window = "total", usd = 0, then = "downgrade" }]\n'
    config = f'{MODELS}{spent}[users.ann]\nplan = "spent"'
    with ExitStack() as stack:
        receiver = stack.enter_context(closing(Provider()))
        config += f'\n[webhooks.books]\nurl = "{receiver.url}"\nsecret = "s"'
        started = []
        for _ in range(2):
            folder = tmp_path_factory.mktemp("node")
            started.append(
                Gateway(folder, shared_provider, config, TALLYGATE_METRICS_KEY=METRICS_KEY)
            )
            stack.callback(started[-1].stop)
        yield started


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory, nodes):
    server = Prometheus(tmp_path_factory.mktemp("prometheus"), nodes)
    try:
        for _ in range(2):  # a rate needs a series to have risen
            for node in nodes:
                send_every_kind_of_traffic(node)
            server.catch_up(nodes)
        yield server
    finally:
        server.stop()


def promtool(*arguments, input=None):
    command = [program("promtool"), *arguments]
    done = subprocess.run(command, input=input, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def exposition(node):
    return node.http.get("/metrics", headers={"authorization": f"Bearer {METRICS_KEY}"}).text


def test_promtool_accepts_the_metrics(prometheus, nodes):
    promtool("check", "metrics", input=exposition(nodes[0]))


def test_the_rules_are_valid_and_fire_when_they_should():
    promtool("check", "rules", "--lint-fatal", ALERTS)
    promtool("test", "rules", RULE_TESTS)


def test_the_rules_read_only_metrics_that_the_gateway_has(prometheus):
    names = set(re.findall(r"tallygate_\w+", ALERTS.read_text()))
    assert [name for name in names if not prometheus.values(name)] == []


def test_every_alert_has_a_unit_test_and_a_place_in_the_manual():
    alerts = set(re.findall(r"alert: (\w+)", ALERTS.read_text()))
    for path in (RULE_TESTS, ROOT / "docs/monitoring.md"):
        assert set(re.findall(r"Tallygate[A-Z]\w+", path.read_text())) == alerts


@pytest.mark.parametrize("title", PANELS)
def test_every_dashboard_query_returns_data(prometheus, title):
    for query in PANELS[title]:
        assert any(0 < value < math.inf for value in prometheus.values(query)), query


def test_every_dashboard_variable_has_values(prometheus):
    for variable in DASHBOARD["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        assert prometheus.values(f"count by ({label}) ({series})")


def test_only_the_panel_about_nodes_keeps_them_apart(prometheus):
    assert prometheus.values(*PANELS["Nodes up"]) == [2]
    apart = {
        title
        for title, queries in PANELS.items()
        for query in queries
        if len(prometheus.values(f"count by (instance) ({query})")) > 1
    }
    assert apart == {"Requests by node"}
