"""The shape that keeps the code easy to extend. `make lint` holds the layers."""

import inspect
import shutil
import subprocess
import sys
from graphlib import TopologicalSorter
from typing import Any

import grimp
import pytest

import dfah
from dfah._files.study import read_study
from dfah.cli import cli
from dfah_protocol.options import Scope, option_names
from support.processes import REPOSITORY

PACKAGES = [
    "dfah",
    "dfah_coordinator",
    "dfah_worker",
    "dfah_storage",
    "dfah_tracing",
    "dfah_protocol",
]
A_DIALECT = """
from dfah_tracing.dialect import Dialect, Keys
from dfah_tracing.spans import SpanKind

class Acme(Dialect):
    kinds = {"acme.kind": {"tool": SpanKind.TOOL}}
    keys = Keys(tool_name=("acme.tool",), tool_arguments=("acme.in",), tool_result=("acme.out",))
"""
READ_A_SPAN = """
from dfah_tracing.reader import read_episode
from dfah_tracing.spans import Span

said = {"acme.kind": "tool", "acme.tool": "screen", "acme.in": '{"a": 1}', "acme.out": "2"}
(call,) = read_episode([Span(trace_id="t", span_id="s", attributes=said)]).calls
print(call.name, call.arguments, call.result)
"""


def test_no_module_is_in_an_import_cycle():
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    imports = {each: graph.find_modules_directly_imported_by(each) for each in graph.modules}

    # It raises CycleError, which names the modules.
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def test_a_dialect_is_one_new_file(tmp_path):
    copy = shutil.copytree(REPOSITORY / "tracing/dfah_tracing", tmp_path / "dfah_tracing")
    (copy / "dialects/acme.py").write_text(A_DIALECT)

    printed = subprocess.check_output([sys.executable, "-c", READ_A_SPAN], cwd=tmp_path, text=True)

    assert printed == "screen {'a': 1} 2\n"


@pytest.mark.parametrize("name", option_names(Scope.DESIGN, Scope.LIMIT))
def test_an_option_reaches_every_way_to_start_a_run(name, tmp_path):
    for command in ("run", "plan", "submit"):
        assert name in [each.name for each in cli.get_command(None, command).params]
    in_python = name.replace("max_episode", "estimated_max_episode")
    annotation = inspect.signature(dfah.Replay).parameters[in_python].annotation
    assert annotation is not Any, "add it to ReplayKeywords"
    (tmp_path / "study.yaml").write_text("suite: s\nagent: a\nvariants: {v: null}\n\u00e9: 1")
    with pytest.raises(dfah.ConfigurationError, match=name):  # Among the keys that it knows.
        read_study(tmp_path / "study.yaml")


def test_replay_takes_max_in_flight_and_refuses_an_unknown_keyword(tmp_path):
    agent = dfah.demo.toy_agent
    dfah.Replay(suite=agent.suite, out=tmp_path, max_in_flight=2).run(agent)

    assert '"max_in_flight":2' in (tmp_path / "journal/00000000.json").read_text()
    with pytest.raises(TypeError, match="workers"):
        dfah.Replay(suite=agent.suite, workers=2)
