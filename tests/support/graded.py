"""A rubric, its judge and the judge's price."""

import json

# For the chat server's default usage: 10 tokens in, and 5 out.
JUDGE_USD = 0.02
RUBRIC = """\
judge: judge.yaml
criteria:
  clarity: Reads easily.
  Risk awareness: Names the risks.
"""


def write_judge(folder, url):
    (folder / "rubric.yaml").write_text(RUBRIC)
    (folder / "judge.yaml").write_text(f"endpoint: {url}\nmodel: grader\n")
    (folder / "prices.yaml").write_text("grader: {input: 1000, output: 2000}\n")
    return folder / "rubric.yaml", folder / "prices.yaml"


def verdict(clarity, risk_awareness, supported):
    claims = [{"claim": "a claim", "supported": each} for each in supported]
    grades = {"clarity": clarity, "risk_awareness": risk_awareness}
    return json.dumps({"claims": claims, "grades": grades})
