import pytest

from support.processes import dfah
from support.tabled import command

pytestmark = pytest.mark.slow

AGENT = """
import dfah
from support.scripted import manifest_of, LOOKUP, PARAMETERS, answer

suite = dfah.Suite(
    suite_id="large",
    suite_version="1.0.0",
    decisions=("yes", "no"),
    tools=[LOOKUP],
    cases=[dfah.Case(case_id=str(n), input=str(n) * 2_000_000) for n in range(4)],
)
tools = dfah.ToolRegistry()
tools.register(LOOKUP, lambda: "found")
manifest = manifest_of(suite)


@dfah.agent(manifest=manifest, tools=tools, suite=suite)
async def agent(case, context):
    assert len(case.input) == 2_000_000
    await context.tools.call("lookup")
    return answer(case, context)
"""


def test_cases_larger_than_a_nats_message_reach_workers_and_stay_off_the_page(tmp_path):
    (tmp_path / "large.py").write_text(AGENT)
    dfah("run", "--agent", "large:agent", "--workers", 1, "--out", "run", cwd=tmp_path)
    command("analyze", tmp_path / "run", "--report", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "4 of 4 cases eligible" in page and len(page) < 100_000
