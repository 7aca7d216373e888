"""The alerts and the dashboard's queries, as promtool sees them."""

import json
import subprocess
from pathlib import Path

import yaml

from support.charts import CHART, one, program, render

ALERTS = CHART / "monitoring" / "alerts.yaml"
SCENARIOS = Path(__file__).with_name("alert_scenarios.yaml")


def promtool(*arguments):
    done = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def written(path, document):
    path.write_text(json.dumps(document))
    return path


def test_each_alert_fires_in_its_scenario_and_no_other(tmp_path):
    scenarios = yaml.safe_load(SCENARIOS.read_text())
    healthy, tests = scenarios.pop("healthy"), []
    alerts = {name: name.split()[0] for name in scenarios}
    for scenario, changes in {None: {}, **scenarios}.items():
        alert = alerts.get(scenario)
        firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else []
        series = [
            {"series": name.replace("{", '{job="dfah",'), "values": f"{values}x30"}
            for name, values in (healthy | changes).items()
        ]
        query = 'count by (alertname) (ALERTS{alertstate="firing"})'
        check = {"expr": query, "eval_time": "25m", "exp_samples": firing}
        tests.append({"interval": "1m", "input_series": series, "promql_expr_test": [check]})
    promtool(
        "test", "rules", written(tmp_path / "t", {"rule_files": [str(ALERTS)], "tests": tests})
    )
    (group,) = yaml.safe_load(ALERTS.read_text())["groups"]
    assert {rule["alert"] for rule in group["rules"]} == set(alerts.values())


def test_the_rendered_rules_watch_their_own_release(tmp_path):
    rules = one(render("eks"), "PrometheusRule")["spec"]
    promtool("check", "rules", written(tmp_path / "rules", rules))
    for rule in rules["groups"][0]["rules"]:
        assert rule["expr"].count("{") == rule["expr"].count('{job="replays/fleet-dfah"') > 0


def test_the_dashboards_queries_parse(tmp_path):
    dashboard = json.loads(one(render("eks"), "ConfigMap", "dashboard")["data"]["dfah.json"])
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    rules = [
        {"record": f"query:{number}", "expr": query.replace("$__rate_interval", "1m")}
        for number, query in enumerate(queries)
    ]
    assert rules
    groups = {"groups": [{"name": "dashboard", "rules": rules}]}
    promtool("check", "rules", written(tmp_path / "rules", groups))
