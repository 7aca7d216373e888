"""`Report.compare` gives differences only between reports that can be compared."""

import pytest

import dfah
from support.runs import replay
from support.scripted import answer, make_agent

ANYTHING = dict.fromkeys(
    ("allow_cross_manifest", "allow_cross_version", "allow_partial", "allow_unverified"), True
)


@pytest.fixture(scope="module")
def stable(tmp_path_factory):
    return replay(make_agent(answer), tmp_path_factory.mktemp("stable"), replays=2)


def test_another_agent_is_compared_only_on_request(stable, tmp_path):
    async def play(case, context):
        await context.tools.call(("lookup", "screen")[context.replay_index])
        return answer(case, context, model="other")

    varying = replay(make_agent(play, model="other"), tmp_path, replays=2)

    with pytest.raises(dfah.ManifestMismatchError, match="differ in model"):
        varying.compare(stable)
    assert varying.compare(stable, allow_cross_manifest=True) == {
        "dar": 0,
        "tar_seq": -0.5,
        "gap": 0.5,
        "flags_per_100_cases": 100,
    }


def test_another_suite_version_needs_its_own_permission_and_no_other(stable):
    manifest = stable.manifest.model_copy(update={"suite_version": "2.0.0"})
    newer = stable.model_copy(update={"suite_version": "2.0.0", "manifest": manifest})

    with pytest.raises(dfah.SuiteVersionMismatchError):
        newer.compare(stable)
    with pytest.raises(dfah.ManifestMismatchError, match="unverified"):
        newer.compare(stable, allow_cross_version=True)
    assert newer.compare(stable, allow_cross_version=True, allow_unverified=True)["dar"] == 0


@pytest.mark.parametrize(
    ("change", "error", "named"),
    [
        ({"suite_id": "other"}, dfah.ManifestMismatchError, "suite_id"),
        ({"replays_requested": 5}, dfah.ManifestMismatchError, "replays_requested"),
        ({"case_reports": ()}, dfah.ManifestMismatchError, "eligible cases"),
        ({"dar": None}, dfah.EligibilityError, "no eligible group"),
    ],
)
def test_some_differences_are_never_allowed(stable, change, error, named):
    with pytest.raises(error, match=named):
        stable.model_copy(update=change).compare(stable, **ANYTHING)
