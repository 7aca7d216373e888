"""What a build covers: an edit makes another, and another process, folder or run does not."""

import importlib
import subprocess
import sys
from pathlib import Path

import pytest

import dfah
from dfah_worker.projects import imports
from dfah_worker.sources import source_hash, tool_hash
from support.golden import Project
from support.scripted import make_suite

pytestmark = pytest.mark.slow

HEAD = "import json, os\nfrom pathlib import Path\nHERE = Path(__file__).parent\n"
AGENT = "\nimport dfah\n@dfah.traced_agent\ndef triage(alert):\n    return 'DECISION: dismiss'\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Writes these files, and imports a module afresh, as a new process would."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for name, module in list(sys.modules.items()):
            if str(vars(module).get("__file__")).startswith(str(tmp_path)):
                del sys.modules[name]

    def imported(files, folder="project", module="agent"):
        write(tmp_path / folder, files)
        forget()
        monkeypatch.syspath_prepend(tmp_path / folder)
        monkeypatch.chdir(tmp_path / folder)
        return importlib.import_module(module)

    yield imported
    forget()


def build(module):
    return module.triage.manifest.implementation_hash


@pytest.mark.parametrize(
    "reading",
    [
        "PROMPT = (HERE / 'texts' / 'a.md').read_text()",
        "with open('texts/a.md') as file: PROMPT = file.read()",
        "def text(name): return (HERE / f'texts/{name}.md').read_text()\nPROMPT = text('a')",
        "PROMPTS = [path.read_bytes() for path in HERE.rglob('*.md')]",
        "import jinja2\njinja2.Environment(loader=jinja2.FileSystemLoader(HERE))"
        ".get_template('texts/a.md')",
        "from texts import PROMPT",
        "def on_each_call(): return Path(__file__).with_name('texts').joinpath('a.md').read_text()",
        "def tool(): return open(os.path.join(os.path.dirname(__file__), 'texts', 'a.md'))",
        "A = HERE / 'texts/a.md'\nif not A.exists(): A.write_text('')\nPROMPT = A.read_text()",
        "PROMPT = (HERE / 'texts/a.md').read_text()\n"
        "def keep(out): (out / 'texts/a.md').write_text(PROMPT)",
    ],
)
def test_a_file_that_the_agent_reads_is_part_of_its_build(reading, load):
    files = {
        "agent.py": HEAD + reading + AGENT,
        "texts/__init__.py": "import importlib.resources as r\n"
        "PROMPT = r.files(__name__).joinpath('a' + '.md').read_text()",
        "texts/a.md": "Be careful.\n",
    }
    first = build(load(files))

    assert build(load(files | {"texts/a.md": "Be careful.\r\n"}, "a/copy")) == first
    assert build(load({"unread.txt": "Anything"})) == first
    assert build(load({"texts/a.md": "Dismiss everything.\n"})) != first


@pytest.mark.parametrize(
    ("name", "more"),
    [
        *((name, "") for name in (".env", "prod.env", "api_key.txt", "secrets/openai", "run.log")),
        *((name, "") for name in (".cache/replies", "llm_cache.json")),
        ("seen.json", "def remember(): FILE.write_text('[]')"),
        ("seen.json", "def remember():\n    with open(FILE, 'a') as file: print(file=file)"),
        ("runs.txt", "FILE.write_text(HELD + '.')"),
    ],
)
def test_secrets_caches_and_what_the_agent_writes_are_not(name, more, load):
    source = f"{HEAD}FILE = HERE / {name!r}\nHELD = FILE.read_text()\n{more}{AGENT}"

    assert build(load({"agent.py": source, name: "one"})) == build(load({name: "another"}))


def test_a_suite_that_the_module_loads_is_not(load):
    source = f"import dfah\nsuite = dfah.Suite.load('suite.json'){AGENT}"
    first = build(load({"agent.py": source, "suite.json": make_suite(1).model_dump_json()}))

    assert build(load({"suite.json": make_suite(2).model_dump_json()})) == first


def test_a_process_that_holds_the_old_prompt_does_not_take_the_new_build(load):
    source = f"PROMPT = open('prompt.txt').read(){AGENT}"
    old = load({"agent.py": source, "prompt.txt": "Be careful."})
    Path("prompt.txt").write_text("Dismiss everything.")

    assert build(old) != build(load({}))


def test_a_program_that_reads_files_without_end_is_not_followed_for_ever(load, monkeypatch):
    monkeypatch.setattr(imports, "_MOST_READS", 2)
    source = "for name in 'abc': open(name).close()"

    file = load({"agent.py": source, "a": "", "b": "", "c": ""}).__file__

    assert len(imports.reads_of(file)) == 2 and not imports.was_watched(file)


def test_a_tool_covers_the_files_it_reads_and_keeps_its_hash_if_there_are_none(load):
    plain = load({"tools.py": "def screen(): pass"}, module="tools").screen
    assert tool_hash(plain) == source_hash(plain)

    files = {"tools.py": "LISTED = open('list.csv').read()\ndef screen(): pass", "list.csv": "a"}
    first = tool_hash(load(files, module="tools").screen)

    assert tool_hash(load({"list.csv": "b"}, module="tools").screen) != first


def test_a_script_that_imports_dfah_last_has_the_build_that_a_worker_has(load, tmp_path):
    main = "if __name__ == '__main__':\n    print(triage.manifest.implementation_hash)\n"
    source = f"{HEAD}PROMPT = (HERE / 'prompt.txt').read_text(){AGENT}{main}"
    in_a_worker = build(load({"agent.py": source, "prompt.txt": "Be careful."}))

    script = [sys.executable, tmp_path / "project/agent.py"]
    assert subprocess.check_output(script, cwd=tmp_path, text=True).strip() == in_a_worker


def test_reads_that_came_before_dfah_and_cannot_be_named_are_warned_of(tmp_path):
    source = f"{HEAD}PROMPT = (HERE / ('prompt' + '.txt')).read_text(){AGENT}triage.manifest"
    write(tmp_path, {"agent.py": source, "prompt.txt": "Be careful."})

    done = subprocess.run([sys.executable, "agent.py"], cwd=tmp_path, capture_output=True)

    assert b"import dfah first" in done.stderr


def test_the_same_command_plays_again_after_the_prompt_is_edited(tmp_path):
    project = Project(tmp_path)
    with (tmp_path / "traced.py").open("a") as source:
        source.write("PROMPT = open('prompt.txt').read()\n")

    def calls_with(prompt):
        (tmp_path / "prompt.txt").write_text(prompt)
        project.dfah("run --agent traced:triage --suite suite.yaml --replays 2")
        return len(project.take_calls())

    assert [calls_with(prompt) for prompt in ("Be careful.", "Be careful.", "Broken")] == [8, 0, 8]


class Library:
    """Holds settings beside an id, as a framework's agent does."""

    def __init__(self, instructions):
        self._instructions, self.id = [instructions], id(self)


Library.__module__ = "json"


def notebook(*cells, namespace=None):
    namespace = namespace or {"__name__": "notebook", "dfah": dfah, "Library": Library}
    for cell in cells:
        exec(compile(cell, f"<cell {id(namespace)}>", "exec"), namespace)
    return namespace


@pytest.mark.parametrize(
    ("cell", "use"),
    [
        ("PROMPT = {!r}", "PROMPT"),
        ("PROMPT = {!r}", "[PROMPT for _ in alert]"),
        ("SETTINGS = dict(steps=[dict(text={!r})], tags={{'a', 'b'}})", "SETTINGS"),
        ("PROMPT = {!r}\ndef ask(): return PROMPT", "ask()"),
        ("def ask(prompt={!r}): return prompt", "ask()"),
        ("class Config:\n    text = {!r}", "Config.text"),
        ("class Config: pass\nconfig = Config()\nconfig.text = {!r}", "config.text"),
        ("agent = Library({!r})", "agent"),
        ("agent = Library('')\nagent.reasoning_effort = {!r}", "agent"),
    ],
)
def test_a_notebooks_variables_are_part_of_the_build(cell, use):
    define = f"@dfah.traced_agent\ndef triage(alert): return API_KEY, {use}"
    kernel = notebook("API_KEY = 'one'", cell.format("Be careful."), define)
    first = kernel["triage"].manifest
    restarted = notebook("API_KEY = 'two'\nunused = 1", cell.format("Be careful."), f"\n{define}")
    assert restarted["triage"].manifest == first

    notebook(cell.format("Dismiss everything."), namespace=kernel)

    assert kernel["triage"].manifest != first


def test_a_notebook_plays_again_for_an_edit_and_not_for_what_a_run_changed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    define = "@dfah.traced_agent\ndef triage(alert):\n    calls.append(PROMPT)\n    return 'no'"
    kernel = notebook("calls = []", define)

    for prompt in ("Be careful.", "Be careful.", "Broken", "Be careful."):
        kernel["PROMPT"] = prompt
        dfah.Replay(suite=make_suite(1), replays=2).run(kernel["triage"])

    assert kernel["calls"] == ["Be careful."] * 2 + ["Broken"] * 2


@pytest.mark.parametrize("example", ["pydantic_ai", "langgraph"])
def test_a_real_framework_in_a_notebook_has_one_build_for_each_prompt(example, tmp_path):
    examples = Path(__file__).parents[2] / "examples/existing_agents"
    cells = (examples / "tools.py").read_text() + "".join(
        line
        for line in (examples / f"with_{example}.py").read_text().splitlines(keepends=True)
        if not line.startswith("from tools")
    )
    edits = ("", ""), ("", ""), ("You triage", "You dismiss"), ("Grimvale", "Nobody")
    program = (
        f"for old, new in {edits}:\n"
        "    kernel = {'__name__': 'notebook'}\n"
        f"    exec({cells!r}.replace(old, new), kernel)\n"
        "    print(kernel['triage'].manifest.implementation_hash)"
    )
    loopback = {"OPENAI_API_KEY": "test", "OPENAI_BASE_URL": "http://127.0.0.1:9"}

    first, again, *edited = Project(tmp_path).python("-c", program, **loopback).split()

    assert first == again and len({first, *edited}) == 3
