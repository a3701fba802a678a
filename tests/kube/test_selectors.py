from oarlock.kube.resources import CONFIG_MAPS
from oarlock.kube.selectors import Selector

LABELS = [{}, {"team": "a"}, {"team": "b", "x.io/in": "1"}, {"team": ""}]
SELECTORS = [
    *(
        (labels, None)
        for labels in (
            "team",
            "!team",
            "team=",
            "team=a",
            "team == a",
            "team!=a",
            "team,x.io/in",
            "team in (a, b),!x.io/in",
            "team notin (a),x.io/in=1",
        )
    ),
    (None, "metadata.name=c1"),
    ("team", "metadata.name!=c1"),
    (None, None),
]


async def test_selectors_pick_what_the_server_picks(api, namespace):
    for number, labels in enumerate(LABELS):
        body = {"metadata": {"name": f"c{number}", "labels": labels}}
        await api.create(CONFIG_MAPS, namespace, body)
    everything = await api.list(CONFIG_MAPS, namespace)
    for labels, fields in SELECTORS:
        expected = await api.list(CONFIG_MAPS, namespace, labels=labels, fields=fields)
        assert list(filter(Selector(labels, fields).matches, everything)) == expected, labels
