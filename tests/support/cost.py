"""The cost of a piece of work, in a unit that is the same on a busy machine."""

import cProfile


def calls_made(work):
    with cProfile.Profile() as profile:
        work()
    return sum(entry.callcount for entry in profile.getstats())
