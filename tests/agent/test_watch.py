from types import SimpleNamespace

from oarlock.agent.watch import Watch


def test_a_pause_raises_the_limit_only_if_training_goes_on(monkeypatch):
    clock = SimpleNamespace(now=100.0)
    monkeypatch.setattr("oarlock.agent.watch.time", SimpleNamespace(monotonic=lambda: clock.now))
    command, metrics = SimpleNamespace(blocked=False, printed_at=0.0), {"current_step": 1}
    watch = Watch(command, metrics)
    watch.sample([], {})

    clock.now = command.printed_at = 400.0
    watch.sample([], {})
    assert watch.longest_gap == 0

    clock.now, metrics["current_step"] = 401.0, 2
    watch.sample([], {})
    assert watch.longest_gap == 300
