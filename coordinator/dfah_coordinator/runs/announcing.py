"""What a coordinator tells the others about the runs that it serves."""

from collections.abc import Mapping

from msgspec.structs import replace

from dfah_coordinator.runs.backlog import backlog_of
from dfah_coordinator.runs.driver import RunDriver
from dfah_coordinator.runs.peers import Announcement, Driven, marker_id

# It keeps an announcement well below the 1 MB that NATS allows. Every coordinator drives the rest.
_MOST_RUNS = 10_000


def announcement(
    coordinator: str, served: Mapping[str, list[str] | None], drivers: Mapping[str, RunDriver]
) -> Announcement:
    """`served` has the markers of each run that it tries to drive."""
    said, builds = Announcement(coordinator), dict[str, int]()
    for name, markers in list(served.items())[:_MOST_RUNS]:
        if not markers:
            continue
        run = None
        if (driver := drivers.get(name)) and driver.is_driving:
            backlog, window = backlog_of(driver.view.ledger, driver.route), driver.window
            agent = builds.setdefault(driver.route, len(builds))
            if agent == len(said.agents):
                said.agents.append(replace(backlog, episodes=0))
            run = Driven(agent, backlog.episodes, window.demand, window.takes_turns)
        said.runs[marker_id(markers[0])] = run
    return said
