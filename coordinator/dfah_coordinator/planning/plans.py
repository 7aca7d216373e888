"""Freezes a manifest, a suite and a design into a plan."""

from difflib import get_close_matches
from hashlib import sha256
from random import Random

from msgspec.structs import asdict, replace

from dfah_coordinator.planning.case_facts import expected_labels, slice_fields
from dfah_protocol.builds import comparable_fields
from dfah_protocol.canonical import canonical_json, differing_fields
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.formats.plan import NEWEST_PLAN_FORMAT, Design
from dfah_protocol.plan import CASE_HASH_BYTES, MAX_EPISODES, Plan
from dfah_protocol.price import USER_TABLE
from dfah_protocol.records.manifest import Manifest
from dfah_protocol.records.suite import Case, Suite, given_to_agent
from dfah_protocol.redaction import has_secret


def select_cases(suite: Suite, sample_rate: float, seed: int) -> list[Case]:
    """The sample, in the order of its ids."""
    cases = list(suite.cases)
    if sample_rate < 1:
        cases = Random(seed).sample(cases, max(1, round(len(cases) * sample_rate)))
    return sorted(cases, key=lambda case: case.effective_case_id)


def _picked_cases(suite: Suite, design: Design) -> list[Case]:
    if design.sample_rate < 1:
        raise ConfigurationError(
            "--case and --sample-rate both choose cases; give only one of them"
        )
    by_id = {case.case_id: case for case in suite.cases}
    by_id |= {case.effective_case_id: case for case in suite.cases}
    for case_id in design.only_cases:
        if case_id not in by_id:
            near = get_close_matches(case_id, by_id, n=1) or [min(by_id)]
            raise ConfigurationError(
                f"the suite {suite.suite_id!r} has no case {case_id!r}; give one of its ids, "
                f"such as {near[0]!r}"
            )
    picked = {by_id[case_id].effective_case_id for case_id in design.only_cases}
    return [by_id[case_id] for case_id in sorted(picked)]


def _case_hash(case: Case) -> bytes:
    """Lets a comparison tell an edited case. Later plans are held against it, so it is fixed."""
    content = canonical_json([given_to_agent(case), case.metadata])
    return sha256(content).digest()[:CASE_HASH_BYTES]


def freeze(manifest: Manifest, suite: Suite, design: Design) -> Plan:
    if design.only_cases:
        cases = _picked_cases(suite, design)
        # An id that an artifact_case_id keeps out of the evidence must stay out of the plan.
        design = replace(design, only_cases=tuple(case.effective_case_id for case in cases))
    else:
        cases = select_cases(suite, design.sample_rate, design.seed)
    if len(cases) * design.replays > MAX_EPISODES:
        raise ConfigurationError(
            f"{len(cases) * design.replays:,} episodes are more than the {MAX_EPISODES:,} that one "
            "run holds; lower --replays or --sample-rate"
        )
    # A budget that runs out then leaves a random sample of the cases, not the first of the file.
    Random(design.seed).shuffle(cases)
    case_ids = tuple(case.effective_case_id for case in cases)
    tasks = tuple(case.task for case in cases)
    if has_secret(" ".join((*case_ids, *set(tasks), *(tool.name for tool in suite.tools)))):
        raise ConfigurationError(
            "a case id, task or tool name looks like a credential, and would be stored; "
            "rename it, or give the case an artifact_case_id"
        )
    return Plan(
        format=NEWEST_PLAN_FORMAT,
        manifest=manifest,
        design=design,
        suite_cases_total=len(suite.cases),
        case_ids=case_ids,
        tasks=tasks,
        case_hashes=b"".join(map(_case_hash, cases)),
        tool_names=tuple(sorted(tool.name for tool in suite.tools)),
        expected_labels=expected_labels(suite, cases),
        slices=slice_fields(suite, cases),
    )


def design_changes(stored: Plan, wanted: Plan) -> list[str]:
    """Each field in which two plans differ, with both values where they are short."""
    changes = []
    for prefix, before, after in (
        ("", asdict(stored.design), asdict(wanted.design)),
        ("manifest.", comparable_fields(stored.manifest), comparable_fields(wanted.manifest)),
    ):
        for name in differing_fields(before, after):
            values = f" (was {before[name]!r}, now {after[name]!r})"
            changes.append(f"{prefix}{name}{values if len(values) < 70 else ''}")
    # A newer price list does not end a run, which goes on at the price that it pinned.
    for whose, prices in (
        ("model", {stored.price, wanted.price}),
        ("judge", {stored.judge_price, wanted.judge_price}),
    ):
        if len(prices) > 1 and any(price and price.source == USER_TABLE for price in prices):
            changes.append(f"the {whose}'s price (--prices)")
    if {each.name for each in stored.slices} != {each.name for each in wanted.slices}:
        changes.append("the suite's slice_by")
    if not changes and (stored.case_ids, stored.tasks) != (wanted.case_ids, wanted.tasks):
        changes.append("the selected cases")
    return changes
