"""Hypothesis strategies for any JSON, and for a valid value with any JSON put into it."""

from copy import deepcopy

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

# The ends of ranges, and text that means something to a parser of ours.
_AWKWARD = [-1, 0, 1, 2**31, 2**63 - 1, 1e308, 0.5, "", "-", "0", "1e999", "²", "$(A)", "a/b", "*"]
_AWKWARD += ["worker-0..99999999999", "worker--1", "0001-01-01T00:00:00+01:00", "\x1b", "9" * 5000]

scalars = st.one_of(
    st.sampled_from(_AWKWARD),
    st.none(),
    st.booleans(),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(allow_nan=False, allow_infinity=False),
    st.text(max_size=8),
)
any_json = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=6), inner, max_size=3)
    ),
    max_leaves=6,
)


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )


def places(value):
    """Each (holder, key) in a value."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@st.composite
def damaged(draw, original):
    """A copy in which a few values are replaced, removed, swapped or given a neighbour."""
    value, random = deepcopy(original), draw(st.randoms(use_true_random=True))
    for _ in range(random.choice([1, 1, 2, 3])):
        if not (found := list(places(value))):
            break
        (holder, key), (other, other_key) = random.choice(found), random.choice(found)
        match random.choice(["scalar", "scalar", "replace", "remove", "copy", "add"]):
            case "scalar":
                holder[key] = random.choice(_AWKWARD)
            case "remove":
                del holder[key]
            case "copy":
                holder[key] = deepcopy(other[other_key])
            case "add" if isinstance(holder, dict):
                holder[str(other_key)] = draw(any_json)
            case _:
                holder[key] = draw(any_json)
    return value
