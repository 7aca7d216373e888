"""A study of two steady variants. The careless one is wrong on the case c1."""

import json

from support.scripted import answer, make_agent


def make(model):
    async def play(case, context):
        is_wrong = model == "careless" and case.case_id == "c1"
        return answer(case, context, "no" if is_wrong else "yes", model=model)

    return make_agent(play, model=model)


def write_study(folder):
    cases = [{"case_id": f"c{n}", "input": n, "metadata": {"expected": "yes"}} for n in range(3)]
    suite = {"suite_id": "small", "suite_version": "1.0.0", "decisions": ["yes", "no"]}
    (folder / "suite.json").write_text(json.dumps(suite | {"cases": cases}))
    variants = {name: {"model": name} for name in ("careful", "careless")}
    spec = {"name": "small", "suite": "suite.json", "agent": f"{__name__}:make", "replays": 2}
    (folder / "study.yaml").write_text(
        json.dumps(spec | {"variants": variants, "scorers": ["accuracy"]})
    )
    return folder / "study.yaml"
