"""The agent's states, and what leads from one to the next. `supervisor` does the I/O."""

from __future__ import annotations

from enum import Enum

from . import protocol

State = Enum("State", "WAITING RUNNING STOPPING FAILED LEAVING GONE")
Event = Enum("Event", "START RESTART LEAVE SIGTERM CRASH EXIT GRACE_OVER DESERTED")

# An event that a state does not list changes nothing, so an order may come twice or late.
TRANSITIONS: dict[State, dict[Event, State]] = {
    # At its gate or between attempts. DESERTED: no operator has been in reach for too long.
    State.WAITING: {
        Event.START: State.RUNNING,
        Event.RESTART: State.WAITING,
        **dict.fromkeys([Event.LEAVE, Event.SIGTERM, Event.DESERTED], State.GONE),
    },
    # CRASH: the command has failed, and may restart in place. EXIT: it has ended otherwise.
    State.RUNNING: {
        Event.RESTART: State.STOPPING,
        Event.SIGTERM: State.LEAVING,
        Event.CRASH: State.FAILED,
        **dict.fromkeys([Event.LEAVE, Event.EXIT], State.GONE),
    },
    # The command has had SIGTERM, and another attempt follows.
    State.STOPPING: {
        Event.SIGTERM: State.LEAVING,
        Event.LEAVE: State.GONE,
        **dict.fromkeys([Event.CRASH, Event.EXIT, Event.GRACE_OVER], State.WAITING),
    },
    State.FAILED: {
        Event.RESTART: State.WAITING,
        **dict.fromkeys([Event.LEAVE, Event.SIGTERM, Event.DESERTED], State.GONE),
    },
    # The container has had SIGTERM, and ends when the command does.
    State.LEAVING: dict.fromkeys([Event.LEAVE, Event.CRASH, Event.EXIT], State.GONE),
}

# What the runtime is told of each.
PHASES: dict[State, protocol.Phase] = {
    State.WAITING: protocol.WAITING,
    **dict.fromkeys([State.RUNNING, State.STOPPING], protocol.RUNNING),
    State.FAILED: protocol.FAILED,
    **dict.fromkeys([State.LEAVING, State.GONE], protocol.LEAVING),
}
