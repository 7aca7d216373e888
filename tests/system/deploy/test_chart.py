"""What the chart renders. deploy/check.sh also holds it to a real API server."""

import re
from functools import cache
from urllib.parse import parse_qs, urlsplit

import click
import jsonschema
import pytest
import yaml

from dfah.cli import cli
from dfah_coordinator.runs.backlog import SELECTORS
from dfah_protocol import __version__
from support.charts import (
    CHART,
    DEPLOY,
    EXAMPLES,
    RenderError,
    container_of,
    name_of,
    one,
    pod_of,
    render,
    workloads,
)

rendered = cache(render)
every_example = pytest.mark.parametrize("example", [p.name.split("-")[0] for p in EXAMPLES])


def parse(arguments, env):
    """The options that `dfah` would get. Nothing is run."""
    command, arguments = cli, list(arguments)
    while isinstance(command, click.Group):
        command = command.get_command(None, arguments.pop(0))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in env.items():
            patch.setenv(name, value or "")
        return command.make_context("dfah", arguments).params


def options_of(workload):
    container = container_of(workload)
    return parse(container["args"], {e["name"]: e.get("value", "x") for e in container["env"]})


def selects(selector, workload):
    return selector.items() <= pod_of(workload)["metadata"]["labels"].items()


def test_the_chart_carries_the_version_of_the_package():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == __version__


@every_example
def test_every_container_is_confined_and_takes_its_arguments(example):
    objects = rendered(example)
    assert "Secret" not in [each["kind"] for each in objects]
    for workload in workloads(objects):
        container, pod = container_of(workload), pod_of(workload)["spec"]
        assert options_of(workload)["store"].endswith("/runs")
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert pod["securityContext"]["runAsNonRoot"] and not pod["automountServiceAccountToken"]
        assert {"cpu", "memory"} <= container["resources"]["requests"].keys()
        assert pod["serviceAccountName"] == name_of(one(objects, "ServiceAccount"))
        assert selects(objects[0]["spec"]["podSelector"]["matchLabels"], workload)


@every_example
def test_each_selector_finds_its_own_pods_alone(example):
    objects = rendered(example)
    for each in objects:
        if each["kind"] in ("Deployment", "PodDisruptionBudget", "Service"):
            selector = each["spec"]["selector"].get("matchLabels", each["spec"]["selector"])
            assert [name_of(w) for w in workloads(objects) if selects(selector, w)] == [
                name_of(each)
            ]


def test_a_grace_period_outlasts_the_episodes():
    objects = rendered("eks")
    for pool, grace_s in {"triage": 660, "research": 1860}.items():
        pod = pod_of(one(objects, "Deployment", pool))
        assert pod["spec"]["terminationGracePeriodSeconds"] == grace_s
    for submitter in (one(objects, "CronJob"), one(objects, "Deployment", "shadow")):
        assert options_of(submitter)["episode_timeout_s"] == 600


def test_keda_is_sent_to_the_coordinator_with_fields_that_it_knows():
    objects = rendered("eks")
    scaled, service = (
        one(objects, "ScaledObject", "research"),
        one(objects, "Service", "coordinator"),
    )
    (trigger,) = scaled["spec"]["triggers"]
    url = urlsplit(trigger["metadata"].pop("url"))
    assert trigger == {
        "type": "metrics-api",
        "metricType": "AverageValue",
        "metadata": {"valueLocation": "episodes", "targetValue": "8", "activationTargetValue": "0"},
    }
    assert url.netloc == f"{name_of(service)}.replays.svc:{service['spec']['ports'][0]['port']}"
    assert parse_qs(url.query) == {"adapter": ["research"], "model": ["org/small", "org/large"]}
    # An upgrade must not reset what KEDA chose.
    pool = one(objects, "Deployment", scaled["spec"]["scaleTargetRef"]["name"])
    assert "replicas" not in pool["spec"]
    assert one(objects, "ScaledObject", "triage")["spec"]["minReplicaCount"] == 0


def test_the_schema_offers_the_selectors_of_the_route():
    schema = yaml.safe_load((CHART / "values.schema.json").read_text())
    jsonschema.Draft7Validator.check_schema(schema)
    scaling = schema["properties"]["workers"]["additionalProperties"]["properties"]["autoscaling"]
    assert tuple(scaling["properties"]["match"]["properties"]) == SELECTORS


def test_a_workload_overrides_what_all_pods_get():
    objects = render(
        "aks",
        pods={"env": [{"name": "A", "value": "all"}, {"name": "B", "value": "all"}]},
        coordinator={"replicas": 0, "image": {"tag": "next"}, "options": {"grace-s": 2_000_000}},
        workers={"triage": {"env": [{"name": "A", "value": "own"}], "runAsUser": 7}},
    )
    coordinator, pool = (one(objects, "Deployment", name) for name in ("coordinator", "triage"))
    own = [entry for entry in container_of(pool)["env"] if entry["name"] in "AB"]
    assert own == [{"name": "B", "value": "all"}, {"name": "A", "value": "own"}]
    assert pod_of(pool)["spec"]["securityContext"]["runAsUser"] == 7
    assert "@sha256:" in container_of(pool)["image"]
    assert container_of(coordinator)["image"] == "example.com/triage-agent:next"
    assert "--grace-s=2000000" in container_of(coordinator)["args"]
    assert coordinator["spec"]["replicas"] == 0


def test_a_tag_of_digits_and_a_release_that_starts_with_one_stay_valid():
    objects = render(release="2027", image={"tag": 20261225})
    images = {container_of(each)["image"] for each in workloads(objects)}
    assert images == {"example.com/dfah-fleet:20261225"}
    assert name_of(one(objects, "Service")) == "r2027-dfah-coordinator"


def test_a_long_episode_needs_the_grace_period_of_its_own_pool():
    def submitting(agent):
        return render("eks", submit={"x": {"agent": agent, "options": {"episode-timeout-s": 1800}}})

    assert options_of(one(submitting("research:small"), "Job"))["episode_timeout_s"] == 1800
    with pytest.raises(RenderError, match="grace period"):
        submitting("triage:agent")


def test_each_service_admits_traffic_on_the_port_that_it_listens_on():
    objects = rendered("eks")
    for service in (each for each in objects if each["kind"] == "Deployment"):
        (rule,) = one(objects, "NetworkPolicy", name_of(service))["spec"]["ingress"]
        assert rule["ports"][0]["port"] == container_of(service)["ports"][0]["containerPort"]


def test_a_job_is_replaced_only_when_it_changes():
    first = name_of(one(rendered("demo"), "Job"))
    assert name_of(one(render(coordinator={"replicas": 2}), "Job")) == first
    assert name_of(one(render(image={"tag": "next"}), "Job")) != first


def test_the_longest_names_fit():
    name, pool = "n" * 20, {"agents": ["a:b"]}
    objects = render("eks", "r" * 53, workers={name: pool}, submit={name: {"agent": "a:b"}})
    assert max(len(name_of(each)) for each in objects) <= 63
    assert len({(each["kind"], name_of(each)) for each in objects}) == len(objects)


def test_pods_may_reach_the_ports_that_the_values_name():
    objects = render(nats={"url": "nats://a:4333, tls://b"}, otlpEndpoint="http://collector")
    ports = [port["port"] for rule in objects[0]["spec"]["egress"] for port in rule["ports"]]
    assert ports == [53, 53, 5353, 5353, 4333, 4222, 9000, 80, 443]


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ({"store": {"url": ""}}, "set store.url"),
        ({"store": {"url": "/data"}}, "url"),
        ({"image": {"repository": ""}}, "set image.repository"),
        ({"nats": {"url": "nats://user:password@nats"}}, "url"),
        ({"workers": {"demo": {"concurency": 4}}}, "concurency"),
        ({"workers": {"Big_Pool": {"agents": ["a:b"]}}}, "Big_Pool"),
        ({"workers": {"b": {"agents": ["a:b"], "autoscaling": {"enabled": True}}}}, "match"),
        ({"submit": {"demo": {"options": {"episode-timeout-s": 301}}}}, "grace period"),
        ({"submit": {"demo": {"options": {"name": "nightly"}}}}, "submit.demo.options.name"),
        ({"workers": {"demo": {"options": {"concurrency": 64}}}}, "the pool's concurrency"),
        ({"shadow": {"enabled": True, "agent": "a:b"}}, "shadow.existingSecret"),
        ({"console": {"enabled": True}}, "console.existingSecret"),
        ({"console": {"enabled": True, "existingSecret": "s", "tokenKey": ""}}, "console.tokenKey"),
        ({"pods": {"natsAuth": {"tokenKey": "token"}}}, "natsAuth.existingSecret"),
    ],
)
def test_values_that_cannot_work_are_refused(values, said):
    with pytest.raises(RenderError, match=said):
        render(**values)


def test_the_compose_file_gives_arguments_that_dfah_takes():
    text = (DEPLOY / "compose" / "compose.yaml").read_text()
    services = yaml.safe_load(re.sub(r"\$\{\w+:[-?]([^}]*)\}", r"\1", text))["services"]
    options = {
        name: parse(service["command"], service["environment"])
        for name, service in services.items()
        if service["image"] == "dfah-fleet"
    }
    assert options.keys() == {"coordinator", "console", "worker", "shadow", "submit"}
    assert services["console"]["ports"] == [f"127.0.0.1:8400:{options['console']['address'][1]}"]
    assert services["submit"]["env_file"] == services["shadow"]["env_file"]
    assert services["submit"]["env_file"] == services["worker"]["env_file"]
    receiver = services["collector"]["environment"]["DFAH_SHADOW_URL"]
    assert receiver == f"http://shadow:{options['shadow']['listen_port']}"
    relay = services["collector"]["environment"]["DFAH_SPANS_URL"]
    assert relay == f"http://coordinator:{options['coordinator']['spans_listen'][1]}"


def test_the_coordinator_takes_spans_only_when_asked_and_only_from_the_collectors():
    def spans_ports(objects):
        ports = one(objects, "Service", "coordinator")["spec"]["ports"]
        rules = one(objects, "NetworkPolicy", "coordinator")["spec"]["ingress"]
        arguments = container_of(one(objects, "Deployment", "coordinator"))["args"]
        return (
            [each["targetPort"] for each in ports if each["port"] == 4318],
            [rule["from"] for rule in rules if rule["ports"][0]["port"] == 4318],
            [each for each in arguments if "spans" in each],
        )

    assert spans_ports(rendered("demo")) == ([], [], [])
    assert spans_ports(render(coordinator={"receiveSpans": True})) == (
        [4318],
        [[{"podSelector": {}}]],
        ["--spans-listen=0.0.0.0:4318"],
    )


FILES = {
    "agent.yaml": "tools: [screening:screen]\nsuite: suite.yaml",
    "screening.py": "def screen(): ...",
    "suite.yaml": "cases: []",
    "prompt.txt": "Be brief.",
}


def job_name(files, /, **own):
    submit = {"demo": {"agent": "/etc/dfah/agent.yaml", **own}}
    return name_of(one(render(files=files, submit=submit), "Job"))


def test_a_job_runs_again_only_for_a_file_that_its_plan_depends_on():
    before = job_name(FILES)

    assert job_name(FILES | {"other-suite.yaml": "x", "prompt.txt": "y"}) == before
    for used in ("agent.yaml", "screening.py", "suite.yaml"):
        assert job_name(FILES | {used: FILES[used] + "\n# edited"}) != before
    listed = {"files": ["prompt.txt"]}
    assert job_name(FILES, **listed) != job_name(FILES | {"prompt.txt": "y"}, **listed)
    assert name_of(one(render(), "Job")) == name_of(one(render(files=FILES), "Job"))
    with pytest.raises(RenderError, match="promt.txt, which is not in files"):
        job_name(FILES, files=["promt.txt"])


@pytest.mark.parametrize(
    ("code", "own"),
    [
        ('open(f"prompt{language}.txt")', {}),
        ('HERE.glob("*.txt")', {}),
        ('HERE.with_suffix(".txt")', {}),
        (
            "",
            {
                "volumeMounts": [
                    {"name": "dfah-files", "mountPath": "/app/p", "subPath": "prompt.txt"}
                ]
            },
        ),
    ],
)
def test_a_job_follows_a_file_whose_name_is_computed_or_that_it_mounts(code, own):
    files = FILES | {"screening.py": code}

    assert job_name(files, **own) != job_name(files | {"prompt.txt": "y"}, **own)


def test_a_key_or_a_functions_name_does_not_name_a_module():
    files = FILES | {"screening.py": ""}

    assert job_name(files | {"tools.py": "", "screen.py": ""}) == job_name(files)


def test_a_services_files_are_never_changed_under_it():
    def mounted(files):
        objects = render(files=files)
        volumes = pod_of(one(objects, "Deployment", "worker"))["spec"]["volumes"]
        (name,) = [each["configMap"]["name"] for each in volumes if "configMap" in each]
        assert one(objects, "ConfigMap", name)["data"] == files
        return name

    assert mounted(FILES) != mounted(FILES | {"prompt.txt": "y"})


@pytest.mark.parametrize(
    ("values", "prefix"),
    [
        ({}, "DFAH_STORE_"),
        ({"pods": {"shareStoreSettings": True}}, ""),
        ({"image": {"tag": "0.2.0"}}, ""),
    ],
)
def test_the_stores_settings_reach_only_the_store(values, prefix):
    for container in map(container_of, workloads(render(**values))):
        names = {each["name"] for each in container["env"] if "AWS" in each["name"]}
        assert names == {f"{prefix}AWS_REGION", f"{prefix}AWS_ENDPOINT_URL"}
        assert [each.get("prefix", "") for each in container["envFrom"]] == [prefix]


def test_null_takes_out_a_submission_or_a_pool():
    objects = render(submit={"demo": None}, workers={"demo": None})

    assert [name_of(each) for each in workloads(objects)] == ["fleet-dfah-coordinator"]
