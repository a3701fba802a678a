"""The one pass that drives a job. It does no I/O and reads no clock.

The operator, a local run and the tests' simulator each keep a `JobLoop` for a job. They tell it
what they see and hear, and carry out the effects that it returns:

    loop.begin(manifest, requests)
    while True:
        step = loop.step(loop.observe(Observation(pods)), now)
        carry_out(step)
        if step.plan:
            return step.wake_at
"""
