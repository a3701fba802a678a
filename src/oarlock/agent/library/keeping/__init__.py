"""Keeps a training loop's state between its steps.

A *snapshot* is the state of all ranks at one step. It consists of *pieces*: one that is each rank's
own, and some that several ranks share. A piece lies in a *slot* of memory, which the agent holds
when the process ends, in a slot of another pod (its *mirror*), and in a file.

    steps, trainer    the two ways in: a plain loop, and Hugging Face's Trainer
    keeper            when to take a snapshot, and the save on notice
    store, recovery   taking one; finding the newest that is whole, and fetching it
    things, strays    what a loop has passed, and what it should have
    place, streams    the place in the data, and the random streams
    buckets           the order in which DistributedDataParallel sums
    identity          whose snapshot it is
    outline, piece    a state as tensors and JSON; copying and checking those
    slots, room       memory, and how much of it may be used
    folder, rescue    files; writing them when the process is gone
    ranks, link       talking to the other ranks, and to the agent
"""
