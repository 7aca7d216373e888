"""`surface.py NATS_URL` prints the public surface of the installed release, as JSON.

Each key names one thing that a user can rely on, by its public path and never by the module that
defines it. Each value holds the facts about it.
"""

import enum
import importlib
import inspect
import json
import pkgutil
import re
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))

import click
import msgspec
import pytest

import dfah
from dfah.cli import cli
from support.golden import RELEASES, SHADOW_SERVE, Project, eventually, http, port_of

# These declare no `__all__`, and their other names are imports and hooks.
NAMES_WITHOUT_ALL = {"dfah.cli": ["cli", "main"], "dfah.pytest_plugin": []}
PROTOCOLS = {"__call__", "__iter__", "__len__", "__contains__", "__getitem__", "__enter__"}
# HTTP cannot list routes, so the services announce theirs. Each is then tried over HTTP.
ANNOUNCE_ROUTES = """
import sys, starlette.routing as routing, dfah.cli
plain = routing.Route.__init__
def announcing(self, path, *more, **options):
    print("route", path, file=sys.stderr)
    plain(self, path, *more, **options)
routing.Route.__init__ = announcing
dfah.cli.main()
"""
RELEASED_ROUTES = {"/healthz", "/readyz", "/metrics", "/backlog", "/v1/traces"}


def shown(value):
    """A default, in a form that does not depend on its class or address."""
    if isinstance(value, enum.Enum):
        return shown(value.value)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, tuple | list):
        return list(map(shown, value))
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if hasattr(value, "items"):
        return {key: shown(each) for key, each in value.items()}
    return str(value) if isinstance(value, Path) else "<computed>"


def default_of(function, parameter):
    """A record's default may come from a factory, which can still give one value every time."""
    fields = msgspec.structs.fields(function) if hasattr(function, "__struct_fields__") else ()
    for field in fields:
        if field.name == parameter.name and field.default_factory is not msgspec.NODEFAULT:
            first, second = field.default_factory(), field.default_factory()
            return first if first is second else parameter.default
    return parameter.default


def parameters(function):
    """[name, kind] for each required parameter, and [name, kind, default] for the others."""
    return [
        [each.name, each.kind.name.lower()]
        + ([] if each.default is each.empty else [shown(default_of(function, each))])
        for each in inspect.signature(function).parameters.values()
        if not each.name.startswith("_") and each.name not in ("self", "cls")
    ]


def describe_function(function):
    return {"parameters": parameters(function), "async": inspect.iscoroutinefunction(function)}


def is_ours(kind):
    return kind.__module__.startswith("dfah")


def describe_class(path, kind, public_classes):
    bases = {
        name for name, base in public_classes.items() if base in kind.__mro__ and base is not kind
    }
    builtin = {base.__name__ for base in kind.__mro__ if base.__module__ == "builtins"}
    facts = {"bases": sorted(bases | builtin - {"object"})}
    if issubclass(kind, enum.Enum):
        for member in kind:
            yield f"{path}.{member.name}", {"value": member.value}
    elif issubclass(kind, msgspec.Struct):
        facts["parameters"] = fields = parameters(kind)
        for field, declared in zip(fields, msgspec.structs.fields(kind), strict=True):
            if declared.default_factory in (dict, list, set):
                field[2] = shown(declared.default_factory())
    elif inspect.isfunction(kind.__init__) and not getattr(kind, "_is_protocol", False):
        facts["parameters"] = parameters(kind.__init__)
    elif issubclass(kind, tuple):
        facts["parameters"] = parameters(kind)
    yield path, facts
    ours = [base for base in kind.__mro__ if is_ours(base)]
    names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    for name in sorted(names - set(getattr(kind, "__members__", ()))):
        if not name.startswith("_") or name in PROTOCOLS:
            member = getattr(kind, name, None)
            is_method = inspect.isfunction(member) or inspect.ismethod(member)
            yield f"{path}.{name}", describe_function(member) if is_method else {}


def public_modules(package):
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", [])):
        if not found.name.startswith("_"):
            yield from public_modules(importlib.import_module(f"{package.__name__}.{found.name}"))


def python_surface():
    named = {}
    for module in public_modules(dfah):
        yield f"module {module.__name__}", {}
        names = getattr(module, "__all__", NAMES_WITHOUT_ALL.get(module.__name__))
        assert names is not None, f"{module.__name__} is public, so it needs an __all__"
        named |= {f"{module.__name__}.{name}": getattr(module, name) for name in names}
    classes = {path: value for path, value in named.items() if inspect.isclass(value)}
    first_paths = {}
    for path, value in named.items():
        is_defined = inspect.isclass(value) or inspect.isfunction(value)
        if not is_defined:
            yield path, {}
        elif (first := first_paths.setdefault(value, path)) != path:
            yield path, {"same_as": first}
        elif inspect.isclass(value):
            yield from describe_class(path, value, classes)
        else:
            yield path, describe_function(value)
    # Attributes that only an instance has.
    traced = dfah.traced_agent(provider="p", model="m")(shown)
    for path, instance in {
        "dfah.Replay": dfah.Replay(suite="compliance-v1"),
        "dfah.Gate": dfah.Gate(dfah.GatePolicy()),
        "dfah.ProviderUnavailableError": dfah.ProviderUnavailableError(),
        "dfah.ToolRegistry": dfah.ToolRegistry(),
    }.items():
        own = [name for name in dir(instance) if not hasattr(type(instance), name)]
        yield from ((f"{path}.{name}", {}) for name in own if not name.startswith("_"))
    for name in ("manifest", "suite", "tools", "arun", "__call__"):
        if hasattr(traced, name):
            yield f"dfah.traced_agent().{name}", {}


def command_surface(command, context, path):
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    options = [each for each in command.get_params(context) if isinstance(each, click.Option)]
    yield (
        f"command {path}",
        {
            "arguments": [{"required": each.required, "nargs": each.nargs} for each in arguments],
            "required_flags": sorted(max(each.opts, key=len) for each in options if each.required),
        },
    )
    for option in options:
        info, variables = option.to_info_dict(), option.envvar or []
        variables = [variables] if isinstance(variables, str) else list(variables)
        if context.auto_envvar_prefix and option.allow_from_autoenv and option.expose_value:
            variables.append(f"{context.auto_envvar_prefix}_{option.name.upper()}")
        facts = {
            "variables": variables,
            "default": shown(info["default"]),
            "takes_value": not option.is_flag,
        }
        if option.multiple:
            facts["repeats"] = True
        if "choices" in info["type"]:
            facts["choices"] = shown(info["type"]["choices"])
        if "min" in info["type"]:
            facts["range"] = [info["type"]["min"], info["type"]["max"]]
        for flag in (*option.opts, *option.secondary_opts):
            yield f"flag {path} {flag}", facts
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            child = command.get_command(context, name)
            inner = click.Context(child, context, name, **child.context_settings)
            yield from command_surface(child, inner, f"{path} {name}")


def pytest_surface(project):
    found = {}

    class Observer:
        def pytest_collection_finish(self, session):
            markers = session.config.getini("markers")
            found.update({f"pytest marker {each.split(':')[0]}": {} for each in markers})

    (project.folder / "empty").mkdir()
    quiet = ["-c", "/dev/null", "-p", "no:cacheprovider", "-p", "no:terminal", "--noconftest"]
    pytest.main([*quiet, str(project.folder / "empty")], plugins=[Observer()])
    yield from ((key, facts) for key, facts in found.items() if "dfah" in key)
    plugin = importlib.import_module("dfah.pytest_plugin")

    class Options:
        def getgroup(self, *_names, **_more):
            return self

        def addoption(self, *flags, **settings):
            options.update({flag: {"default": settings.get("default")} for flag in flags})

    options = {}
    plugin.pytest_addoption(Options())
    yield from ((f"pytest option {flag}", facts) for flag, facts in options.items())
    listing = project.python("-m", "pytest", *quiet[:4], "--fixtures", "empty")
    for name, scope in re.findall(r"^(dfah\w+)(?: \[(\w+) scope\])?", listing, re.MULTILINE):
        yield f"pytest fixture {name}", {"scope": scope or "function"}


def file_surface(project):
    """A file with an unknown key is refused with a list of the known ones."""
    ready, unknown = {"endpoint": "http://127.0.0.1/v1", "model": "m"}, {"qqqq": 1}
    study = {"suite": "suite.yaml", "variants": {"a": "b:c"}}
    suite = {"suite_id": "s", "suite_version": "1.0.0", "decisions": ["a", "b"]}
    case, check = {"case_id": "c", "input": 1}, "suites validate probe.json"
    with_prices = "plan --agent dfah.demo:toy_agent --prices probe.json"
    for kind, command, content in (
        ("spec", "plan probe.json", unknown),
        ("study", "study probe.json", study | unknown),
        ("study snapshot", "study probe.json", study | {"snapshot": unknown}),
        ("agent", "plan --agent probe.json", ready | unknown),
        ("agent tools", "plan --agent probe.json", ready | {"tools": [unknown]}),
        ("policy", "gate run probe.json", unknown),
        ("suite", check, suite | {"cases": [case]} | unknown),
        ("suite cases", check, suite | {"cases": [case | unknown]}),
        ("suite tools", check, suite | {"cases": [case], "tools": [unknown]}),
        ("prices", with_prices, {"model": unknown}),
    ):
        (project.folder / "probe.json").write_text(json.dumps(content))
        refusal = project.invoke(command).stderr
        keys = re.search(r"qqqq.* one of (\w+(?:, \w+)*)", refusal)
        assert keys, f"cannot read the keys of a {kind} file from: {refusal}"
        yield from ((f"key {kind} {key}", {}) for key in keys[1].split(", "))


def service_surface(project, nats_url):
    fleet = f"--store store --nats {nats_url}"
    commands = {
        "coordinator": f"coordinator {fleet} --listen 127.0.0.1:0",
        "worker": f"worker {fleet} --listen 127.0.0.1:0 --agent dfah.demo:toy_agent",
        "shadow": f"{SHADOW_SERVE} --store shadow --settle-s 3600 --agent dfah.demo:toy_agent",
    }
    services = {name: project.start(c, ("-c", ANNOUNCE_ROUTES)) for name, c in commands.items()}
    # No worker serves it, so it stays open and gives the coordinator's metrics their labels.
    limits = "--budget-usd 1 --max-episode-cost-usd 0.01"
    project.dfah(f"submit --agent dfah.demo:triage_agent {limits} {fleet} --name open")
    ports = {name: port_of(service) for name, service in services.items()}
    for name, port in ports.items():
        eventually(lambda port=port: http(port, "/readyz")[0] == 200, f"the {name}")
    eventually(lambda: b'run="open"' in http(ports["coordinator"], "/metrics")[2], "the open run")
    # A metric shows its labels only in a sample, which the stored windows give these.
    for sample in (b"dfah_shadow_dar{", b"dfah_shadow_committed_today_usd{"):
        eventually(lambda sample=sample: sample in http(ports["shadow"], "/metrics")[2], sample)
    for name, port in ports.items():
        announced = re.findall(r"^route (\S+)", services[name].log.read_text(), re.MULTILINE)
        for path in sorted({*RELEASED_ROUTES, *announced}):
            for method, body in (("GET", None), ("POST", b"")):
                status, media_type, answer = http(port, path, body)
                if status not in (404, 405):
                    facts = {"status": status, "type": media_type}
                    if media_type == "application/json" and status == 200:
                        facts["fields"] = sorted(json_paths(json.loads(answer)))
                    yield f"route {name} {method} {path}", facts
        metrics = http(port, "/metrics")[2].decode()
        for metric, kind in re.findall(r"^# TYPE (dfah_\w+) (\w+)", metrics, re.MULTILINE):
            samples = "".join(re.findall(rf"^{metric}{{(.*)}}", metrics, re.MULTILINE))
            labels = sorted(set(re.findall(r'(\w+)="[^"]*"', samples)))
            yield f"metric {name} {metric}", {"type": kind, "labels": labels}
    for selector in sorted(json_paths(json.loads(http(ports["coordinator"], "/backlog")[2]))):
        name = selector.rpartition(".")[2]
        if http(ports["coordinator"], f"/backlog?{name}=x")[0] == 200:
            yield f"route coordinator GET /backlog?{name}", {}


def api_surface(project):
    console = project.start("console --listen 127.0.0.1:0")
    document = json.loads(http(port_of(console), "/api/openapi.json")[2])
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            names = sorted(each["name"] for each in operation["parameters"])
            yield f"route console {method.upper()} {path}", {"fields": names}
    for name, schema in document["components"]["schemas"].items():
        yield f"schema console {name}", {"fields": sorted(schema.get("properties", ()))}


def json_paths(value):
    if isinstance(value, list):
        return {path for each in value for path in json_paths(each)}
    if not isinstance(value, dict):
        return set()
    return {*value, *(f"{key}.{path}" for key in value for path in json_paths(value[key]))}


def main(nats_url):
    surface = dict(python_surface())
    context = click.Context(cli, info_name="dfah", **cli.context_settings)
    surface |= dict(command_surface(cli, context, "dfah"))
    with tempfile.TemporaryDirectory() as folder, Project(folder, RELEASES[0]) as project:
        surface |= dict(file_surface(project))
        surface |= dict(pytest_surface(project))
        surface |= dict(service_surface(project, nats_url))
        if "console" in cli.list_commands(context):
            surface |= dict(api_surface(project))
    lines = (f"{json.dumps(key)}: {json.dumps(surface[key])}" for key in sorted(surface))
    print("{\n" + ",\n".join(lines) + "\n}")


if __name__ == "__main__":
    main(sys.argv[1])
