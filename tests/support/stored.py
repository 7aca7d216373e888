"""What a run stored, read back through verification."""

from dfah._runtime.loops import run_blocking
from dfah_coordinator.measures.reading import read_run
from dfah_storage.locations import open_store


def outcomes_of(run):
    """Each episode's outcome, in the order of the plan."""
    groups = []
    run_blocking(read_run(open_store(str(run)), [groups.append]))
    return [outcome for group in groups for outcome in group.replays if outcome is not None]
