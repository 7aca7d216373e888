"""Key names. Evidence is what verification covers; the rest only coordinates the work."""

import re

from dfah_protocol.formats.plan import Attempt

# Evidence, inside a run's folder.
PLAN = "plan.json"
JOURNAL = "journal"
PACKS = "packs"
PACK_SUFFIX = ".zst"
REPORTS = "reports"
EVIDENCE_FOLDERS = (JOURNAL, PACKS, REPORTS)

# Not evidence, inside a run's folder.
CLAIMS = "claims"
GATES = "gates"
INPUTS = "inputs"
SUITE_INPUTS = f"{INPUTS}/suite.v1.json.zst"
TRANSCRIPTS = "transcripts"
RESCORINGS = "rescorings"
NOTES = "notes"
LOCK = ".lock"
LAST_COMMAND = ".command.json"
# It is there from the first step of a deletion to the last.
DELETING = ".deleting"

RUN_FOLDERS = (*EVIDENCE_FOLDERS, CLAIMS, GATES, INPUTS, TRANSCRIPTS, RESCORINGS, NOTES)
_REPORT_ID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_RUN_KEY = re.compile(
    "|".join(
        [
            *map(re.escape, (PLAN, SUITE_INPUTS, LOCK, LAST_COMMAND, DELETING)),
            rf"({JOURNAL}|{RESCORINGS})/\d{{8,}}\.json",
            rf"{PACKS}/\d{{5,}}/[0-9a-f]{{64}}\.zst",
            rf"({REPORTS}|{GATES})/{_REPORT_ID}(\.[0-9a-f]+)*\.json",
            rf"{CLAIMS}/\d{{5,}}/\d+\.\d+",
            rf"{TRANSCRIPTS}/\d{{8,}}\.\d+\.json",
            rf"{NOTES}/\d{{20}}\.json",
        ]
    )
)

# What marks a folder as a run of dfah-bench.
BENCH_PLAN = "run-plan.json"

# Beside the runs. No run's name starts with a dot.
OPEN_RUNS = ".open"
OUTBOX = ".outbox"
SNAPSHOTS = ".snapshots"
STUDIES = ".studies"
SPARE_NOTES = ".notes"


def is_run_key(key: str) -> bool:
    """Whether dfah gives this name to anything in a run's folder."""
    return _RUN_KEY.fullmatch(key) is not None


def journal_entry(number: int) -> str:
    return f"{JOURNAL}/{number:08d}.json"


def pack_block(block: int) -> str:
    return f"{PACKS}/{block:05d}"


def pack(block: int, sha256: str) -> str:
    return f"{pack_block(block)}/{sha256}{PACK_SUFFIX}"


def report(report_id: str) -> str:
    return f"{REPORTS}/{report_id}.json"


def claim_block(block: int) -> str:
    return f"{CLAIMS}/{block:05d}"


def claim(attempt: Attempt, block_episodes: int) -> str:
    return f"{claim_block(attempt.episode // block_episodes)}/{attempt.episode}.{attempt.number}"


def transcript(attempt: Attempt) -> str:
    return f"{TRANSCRIPTS}/{attempt.episode:08d}.{attempt.number}.json"


def rescoring(number: int) -> str:
    return f"{RESCORINGS}/{number:08d}.json"


def snapshot(study: str) -> str:
    return f"{SNAPSHOTS}/{study}.json"


def probe(nonce: str) -> str:
    return f".probe-{nonce}"
