"""What a release offered stays, and what is added is added on purpose.

After adding a name, flag, key, route or metric, rewrite the current listing:

    REWRITE_SURFACE=1 pytest tests/dfah/test_released_surface.py
"""

import json
import os
from itertools import zip_longest

import pytest

from support.golden import GOLDEN, RELEASES, Project

pytestmark = pytest.mark.slow

CURRENT = GOLDEN / "current-surface.txt"
# Lists that may grow. Any fact with no rule of its own must stay as it is.
MAY_GROW = ("bases", "choices", "fields", "labels", "variables")
POSITIONAL = ("positional_only", "positional_or_keyword")
VARIADIC = ("var_positional", "var_keyword")
_described = {}


@pytest.fixture
def surface(nats_url, tmp_path):
    # Described once, although the broker's fixture may last for one test only.
    if not _described:
        _described.update(json.loads(Project(tmp_path).python(GOLDEN / "surface.py", nats_url)))
    return _described


def broken_calls(old, new):
    """Why a call that fitted the old parameters might not fit the new, or mean something else."""
    now = {name: (position, kind, default) for position, (name, kind, *default) in enumerate(new)}
    for position, (name, kind, *default) in enumerate(old):
        if kind in VARIADIC:
            if kind not in [each[1] for each in new]:
                yield f"it no longer takes *{name}"
        elif name not in now:
            yield f"the parameter {name} is gone"
        else:
            new_position, new_kind, new_default = now[name]
            if new_kind not in (kind, "positional_or_keyword"):
                yield f"{name} was {kind}, and is {new_kind}"
            elif kind in POSITIONAL and new_position != position:
                yield f"{name} moved from position {position} to {new_position}"
            if default and not new_default:
                yield f"{name} is now required"
            elif default and new_default != default:
                yield f"the default of {name} was {default[0]!r}, and is {new_default[0]!r}"
    for name, (_, kind, default) in now.items():
        if not default and kind not in VARIADIC and name not in [each[0] for each in old]:
            yield f"the new parameter {name} has no default"


def broken_arguments(old, new):
    for position, (before, after) in enumerate(zip_longest(old, new), 1):
        if after is None:
            yield f"argument {position} is gone"
        elif after["required"] and not (before and before["required"]):
            yield f"argument {position} is now required"
        elif before and after["nargs"] not in (before["nargs"], -1):
            yield f"argument {position} takes another number of values"


def is_narrower(old, new):
    (low, high), (new_low, new_high) = old, new or (None, None)
    return (new_low is not None and (low is None or new_low > low)) or (
        new_high is not None and (high is None or new_high < high)
    )


def breaks(fact, old, new):
    if fact == "parameters":
        yield from broken_calls(old, new or [])
    elif fact == "arguments":
        yield from broken_arguments(old, new)
    elif fact == "required_flags":
        yield from (f"{flag} is now required" for flag in new if flag not in old)
    elif fact in MAY_GROW:
        # A flag that no longer lists its choices takes any.
        kept = old if fact == "choices" and new is None else new or []
        yield from (f"its {fact} no longer include {each}" for each in old if each not in kept)
    elif is_narrower(old, new) if fact == "range" else old != new:
        yield f"its {fact} was {old!r}, and is {new!r}"


def incompatibilities(released, surface):
    def resolved(listing, key):
        return listing[listing[key].get("same_as", key)]

    def member_path(key):
        """Members are listed under a class's first public name, which may have changed."""
        owner, _, member = key.rpartition(".")
        return f"{surface.get(owner, {}).get('same_as', owner)}.{member}" if owner else key

    for key, facts in released.items():
        if (found := key if key in surface else member_path(key)) not in surface:
            yield f"{key} is gone"
        elif "same_as" in facts:
            first = facts["same_as"]
            if first in surface and resolved(surface, found) is not resolved(surface, first):
                yield f"{key} is no longer the same object as {first}"
        else:
            for fact, old in facts.items():
                new = resolved(surface, found).get(fact)
                yield from (f"{key}: {why}" for why in breaks(fact, old, new))


@pytest.mark.parametrize("release", RELEASES)
def test_all_that_was_released_still_works_for_its_callers(surface, release):
    released = json.loads((GOLDEN / release / "surface.json").read_bytes())

    broken = list(incompatibilities(released, surface))

    assert not broken, "\n".join([f"Programs written for {release} would break:", *broken])


def listing(surface):
    """Each name and parameter that no release has yet. The other test guards the rest."""

    def names(described):
        taken = {
            f"{key}({name})"
            for key, facts in described.items()
            for name, *_ in facts.get("parameters", ())
        }
        return {*described, *taken}

    released = [json.loads((GOLDEN / each / "surface.json").read_bytes()) for each in RELEASES]
    return sorted(names(surface).difference(*map(names, released)))


def test_every_addition_is_listed(surface):
    if os.environ.get("REWRITE_SURFACE"):
        heading = "# Public since the last release. test_released_surface.py writes this."
        CURRENT.write_text("\n".join([heading, *listing(surface)]) + "\n")

    assert listing(surface) == CURRENT.read_text().splitlines()[1:], __doc__
