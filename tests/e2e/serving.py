"""Runs `commbpf serve`, and Debian's Prometheus beside it."""

import json
import re
import subprocess
import time
import urllib.parse
import urllib.request

from harness import COMMBPF, PATIENCE_S, ROOT, Process

RULES = ROOT / "packaging/prometheus/alerts.yml"
# It ignores any proxy that the environment names.
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url):
    with DIRECT.open(url, timeout=PATIENCE_S) as response:
        return response.read().decode()


class Metrics:
    def __init__(self, text):
        self.text = text
        lines = re.findall(r"^commbpf_(\w+)(?:\{(.*)\})? (\S+)$", text, re.M)
        assert len({line[:2] for line in lines}) == len(re.findall(r"^[^#]", text, re.M))
        self.samples = [
            (name, dict(re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', labels)), float(value))
            for name, labels, value in lines
        ]

    def __repr__(self):
        return self.text

    def by(self, label, name, **wanted):
        """The sum of the matching samples, for each value of `label`."""
        wanted, sums = {key: str(value) for key, value in wanted.items()}, {}
        for found, labels, value in self.samples:
            if found == name and wanted.items() <= labels.items():
                sums[labels.get(label)] = sums.get(labels.get(label), 0) + value
        return sums

    def sum(self, name, **wanted):
        """None if there is no such sample."""
        return self.by(None, name, **wanted).get(None)

    def check_with_promtool(self):
        command = ["promtool", "check", "metrics"]
        result = subprocess.run(command, input=self.text, capture_output=True, text=True)
        assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


class Polled(Process):
    def poll_until(self, look, condition, patience_s=PATIENCE_S):
        deadline = time.monotonic() + patience_s
        while not condition(seen := look()):
            assert self.popen.poll() is None, self.output
            assert time.monotonic() < deadline, seen
            time.sleep(0.1)
        return seen


class Server(Polled):
    @property
    def address(self):
        return self.wait_for("^commbpf: serving").search(r"http://(\S+)/metrics")[1]

    def metrics(self, condition=lambda metrics: True):
        url = f"http://{self.address}/metrics"
        return self.poll_until(lambda: Metrics(fetch(url)), condition)


def serve(lab, *arguments, **options):
    command = [COMMBPF, "serve", "--listen", "127.0.0.1:0", *arguments]
    return lab.start(Server, command, **options).wait_for("^commbpf: serving")


class Prometheus(Polled):
    def ask(self, path, **parameters):
        address = self.search(r'msg="Listening on" address=(\S+)')[1]
        query = urllib.parse.urlencode(parameters)
        return json.loads(fetch(f"http://{address}/api/v1/{path}?{query}"))["data"]

    def query(self, expression, condition=bool):
        return self.poll_until(lambda: self.ask("query", query=expression)["result"], condition)

    def firing(self, condition=bool, patience_s=PATIENCE_S):
        def look():
            return [alert for alert in self.ask("alerts")["alerts"] if alert["state"] == "firing"]

        return self.poll_until(look, condition, patience_s)


def start_prometheus(lab, server, rules):
    (lab.directory / "rules.yml").write_text(rules)
    settings = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": ["rules.yml"],
        "scrape_configs": [
            {"job_name": "commbpf", "static_configs": [{"targets": [server.address]}]}
        ],
    }
    (lab.directory / "prometheus.yml").write_text(json.dumps(settings))
    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    prometheus = lab.start(
        Prometheus, [*command, "--web.listen-address=127.0.0.1:0"], cwd=lab.directory
    )
    return prometheus.wait_for("Listening on").wait_for("Server is ready")
