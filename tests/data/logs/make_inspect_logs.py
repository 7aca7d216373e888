"""Writes the Inspect logs in this folder. Run it here, with inspect-ai installed."""

import shutil
import tempfile

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log, write_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, includes, mean, scorer
from inspect_ai.solver import generate, use_tools
from inspect_ai.solver._task_state import sample_state
from inspect_ai.tool import ToolError, tool

# For each sample and epoch: the keys that it looks up, and its answer. None raises an error.
SCRIPT = {
    "steady": [("a", "yes"), ("a", "yes"), ("a", "yes")],
    "flips": [("ab", "yes"), ("a", "no"), ("xa", "yes")],
    "breaks": [("", "yes"), ("", None), ("", "no")],
}


@tool
def look_up():
    async def execute(key: str):
        """Look a key up.

        Args:
            key: The key.
        """
        if key == "x":
            raise ToolError("no such key")
        return f"private value of {key}"

    return execute


@scorer(metrics={"brief": [mean()], "unsure": [mean()]})
def style():
    async def score(state, target):
        return Score(value={"brief": len(state.messages) < 5, "unsure": float("nan")})

    return score


def answer(messages, *_):
    state = sample_state()
    keys, text = SCRIPT[state.sample_id][state.epoch - 1]
    if text is None:
        raise RuntimeError("the model is down")
    if (done := sum(each.role == "tool" for each in messages)) < len(keys):
        output = ModelOutput.for_tool_call("mockllm", "look_up", {"key": keys[done]})
    else:
        output = ModelOutput.from_content("mockllm", text)
    output.usage = ModelUsage(input_tokens=10, output_tokens=2, total_tokens=12)
    return output


task = Task(
    name="lookups",
    dataset=[Sample(id=name, input=f"Private question: {name}?", target="yes") for name in SCRIPT],
    solver=[use_tools(look_up()), generate()],
    scorer=[includes(), style()],
    epochs=3,
)
with tempfile.TemporaryDirectory() as folder:
    model = get_model("mockllm/model", custom_outputs=answer)
    [log] = eval(task, model=model, log_dir=folder, fail_on_error=False, display="none")
    log = read_eval_log(log.location)
    # A traceback names the folders of the machine.
    for sample in log.samples:
        if sample.error:
            sample.error.traceback = sample.error.traceback_ansi = ""
            sample.events = []
    for name in ("inspect.eval", "inspect.json"):  # The second is kept after `gzip -9n`.
        write_eval_log(log, f"{folder}/{name}")
        shutil.copy(f"{folder}/{name}", name)
