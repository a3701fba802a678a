import json

from bench.audit import Writes


def entry(verb, resource, subresource=None, code=200, second=0):
    return json.dumps(
        {
            "verb": verb,
            "objectRef": {"resource": resource, "subresource": subresource},
            "responseStatus": {"code": code},
            "stageTimestamp": f"1970-01-01T00:00:{second:02}.000000Z",
        }
    )


def test_events_and_refused_writes_count_but_renewals_do_not():
    writes = Writes.parse(
        [
            entry("create", "events"),
            entry("update", "pytorchjobs", "status", code=409),
            entry("update", "leases"),
            entry("update", "endpoints"),
        ]
    )
    assert writes.by_kind == {"create events": 1, "update pytorchjobs/status (409)": 1}
    assert len(writes.renewals) == 2


def test_the_lease_goes_unrenewed_through_a_refusal_and_until_the_end():
    writes = Writes.parse(
        [
            entry("update", "leases", second=2),
            entry("update", "leases", second=5, code=409),
            entry("update", "leases", second=9),
        ]
    )
    assert writes.longest_without_renewal(began=0, ended=10) == 7
    assert writes.longest_without_renewal(began=0, ended=30) == 21
