"""The alert rules and the dashboard, in Debian's Prometheus, which scrapes `commbpf serve`."""

import json
import re
import subprocess
import time

import pytest
from harness import ROOT
from serving import RULES, serve, start_prometheus
from test_status import hung

DASHBOARD = ROOT / "packaging/grafana/commbpf.json"
LATE = "--size 64K --iters 0 --straggler 1 --delay-ms 40"


def promtool(*arguments):
    result = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_rules_on_made_up_series(save):
    """Node a has the culprit, b only victims, c faults that pass, and e has lost a peer."""
    series = {
        'commbpf_findings{instance="a",kind="hang"}': "1x10",
        'commbpf_suspect{instance="a",kind="hang",pid="7",rank="1"}': "1x10",
        'commbpf_findings{instance="b",kind="hang"}': "1x10",
        'commbpf_findings{instance="c",kind="hang"}': "1 1 stale",
        'commbpf_failed_communicators{instance="a",lib="nccl",pid="6"}': "1x10",
        'commbpf_failed_communicators{instance="e",lib="nccl",pid="9"}': "1x10",
        'commbpf_findings{instance="d",kind="straggler"}': "1x10",
        'commbpf_suspect{instance="d",kind="straggler",pid="8"}': "1 stale 1 stale 1 1",
        'commbpf_suspect{instance="c",kind="straggler",pid="8"}': "1 1 stale",
    }

    def firing(moment, *alerts):
        expression = 'sum by (alertname, instance, pid) (ALERTS{alertstate="firing"})'
        samples = [{"labels": f"{{{alert}}}", "value": 1} for alert in alerts]
        return {"expr": expression, "eval_time": moment, "exp_samples": samples}

    hangs = [
        'alertname="CommbpfHang",instance="a",pid="7"',
        'alertname="CommbpfHang",instance="b"',
        'alertname="CommbpfHang",instance="e"',
    ]
    straggler = 'alertname="CommbpfStraggler",instance="d",pid="8"'
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [firing("1m"), firing("2m", *hangs), firing("5m", *hangs, straggler)],
    }
    promtool("check", "rules", "--lint-fatal", RULES)
    promtool("test", "rules", save(json.dumps({"rule_files": [str(RULES)], "tests": [test]})))


def impatient_rules():
    return re.sub(r"for: \w+", "for: 2s", RULES.read_text())


def check_hang_alert(lab, nccl, rules, *options):
    server = serve(lab, "--all", *options)
    prometheus = start_prometheus(lab, server, rules)
    job = hung(lab, nccl)

    [alert] = prometheus.firing(patience_s=400)
    assert (alert["labels"]["alertname"], alert["labels"]["rank"]) == ("CommbpfHang", "1")
    summary = f"A job is stuck on {server.address}; look at rank 1 (pid {job.rank_pids[1]})"
    assert alert["annotations"]["summary"] == summary
    job.kill()
    prometheus.firing(lambda alerts: not alerts)


@pytest.mark.matrix
def test_the_hang_alert_fires_and_resolves(lab, newest_nccl):
    check_hang_alert(lab, newest_nccl, impatient_rules(), "--stuck-after", "1s")


@pytest.mark.soak
def test_the_hang_alert_with_every_default(lab, newest_nccl):
    check_hang_alert(lab, newest_nccl, RULES.read_text())


def values_of(result):
    return [float(sample["value"][1]) for sample in result]


def queries_of(dashboard):
    values = {"$instance": ".*", "$job_id": ".*", "$__rate_interval": "10s"}
    for panel in dashboard["panels"]:
        for target in panel["targets"]:
            yield panel["title"], re.sub(r"\$\w+", lambda name: values[name[0]], target["expr"])


@pytest.mark.matrix
def test_the_straggler_alert_and_the_dashboard(lab, newest_nccl):
    server = serve(lab, "--all")
    prometheus = start_prometheus(lab, server, impatient_rules())
    job = lab.job(newest_nccl, LATE, MASTER_PORT="1").release()

    [alert] = prometheus.firing()
    summary = f"Process {job.rank_pids[1]} (rank 1) on {server.address} keeps its job waiting"
    assert alert["labels"]["alertname"] == "CommbpfStraggler"
    assert alert["annotations"]["summary"] == summary

    dashboard, shown = json.loads(DASHBOARD.read_text()), {}
    for title, query in queries_of(dashboard):
        result = prometheus.query(query, lambda found: found and min(values_of(found)) >= 0)
        shown[title] = max(values_of(result))
    # Both ranks make one call of 64 KiB in each step, and a step takes over 40 ms.
    assert 1 < shown["Calls"] < 2 * 25 * 1.3
    assert 65536 < shown["Bytes"] < 2 * 25 * 1.3 * 65536
    assert min(shown["Lateness"], shown["Duration, 99th percentile"]) > 0.02
    assert (shown["Findings"], shown["Events lost"]) == (1, 0)

    for variable in dashboard["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        match = {"match[]": series.replace("$instance", ".*")}
        assert len(prometheus.ask(f"label/{label}/values", **match)) == 1


@pytest.mark.soak
def test_the_documented_query_gives_the_true_rate_under_a_budget(lab, newest_nccl):
    job = lab.job(newest_nccl, "--size 1K --count 4 --iters 0 --pause-ms 2").release()
    prometheus = start_prometheus(lab, serve(lab, "--all", "--budget", "0.5%"), "groups: []")
    query = re.search(r"```promql\n(.*?)```", (ROOT / "docs/metrics.md").read_text(), re.S)[1]
    prometheus.query("commbpf_observed_calls_total")
    before = job.iterations
    time.sleep(60)
    truth = 4 * (job.iterations - before) / 60

    rates = values_of(prometheus.query(query.replace("5m", "1m")))
    shares = values_of(prometheus.query("rate(commbpf_observed_seconds_total[1m])"))
    print(f"{truth:.0f} calls a second; estimates {rates} from {shares} of the time")
    assert max(shares) < 0.5
    assert rates == pytest.approx([truth] * 2, rel=0.2)
