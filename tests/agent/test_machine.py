"""What must hold of the agent's table of states, whatever order its events come in."""

from oarlock.agent.machine import PHASES, TRANSITIONS, Event, State


def reachable(start, events):
    found = {start}
    for _ in State:
        rows = (TRANSITIONS.get(state, {}) for state in list(found))
        found |= {row[event] for row in rows for event in events if event in row}
    return found


def test_every_state_is_reached_and_has_a_phase():
    assert reachable(State.WAITING, list(Event)) == set(State) == set(PHASES)


def test_no_command_starts_once_the_container_has_had_sigterm():
    for row in TRANSITIONS.values():
        after = row.get(Event.SIGTERM, State.LEAVING)
        assert reachable(after, list(Event)) <= {State.LEAVING, State.GONE}


def test_an_attempt_starts_only_after_the_last_has_ended():
    assert State.WAITING not in reachable(State.RUNNING, [Event.RESTART, Event.START])
