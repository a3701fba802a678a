"""Decides what happens to a job. It does no I/O, reads no clock, and names no kind.

The job's loop, in `reconcile`, decides whenever the job or one of its pods has changed, or a timer
has fired. A decision has four inputs:

    Job          what the manifest asks for
    State        what was stored in the job's status: the only memory there is
    Observation  the pods as they are now, and what their agents have said
    now          the time

The result is a `Plan`: the next state, actions such as "create this pod", and when to decide again.

A decision has three steps. `facts` joins each pod with its agent, picks out the current attempt,
and counts who has started, succeeded or failed. `blame` lists what went wrong, with the likeliest
cause first, because one crash takes its peers down with it. Then the first of `rules.RULES` that
applies gives the next state (`transitions`, `explain`) or the actions (`teardown`).

Three things keep this correct when watches lose events and the operator dies in mid-step:

- Rules ask what is true now, never what has just happened. Deciding twice is harmless.
- Commit, then destroy. Actions follow from the state that was passed in, not from the new one. A
  restart takes two decisions: the first raises the attempt number and stores the reason, and the
  second finds pods of an old attempt and deletes them. No pod goes before its evidence is stored.
- A step that cannot be undone is not taken on a cached observation. The plan asks for a live read
  instead, and the runtime decides again.
"""
