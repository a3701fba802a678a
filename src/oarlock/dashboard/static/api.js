// Talking to the server, and saying so when that fails.

const banner = document.getElementById("banner");
const pulse = document.getElementById("pulse");

export class Refusal extends Error {
  constructor(status, text) {
    super(text);
    this.status = status;
  }
}

export async function request(path, query, signal) {
  const headers = { Authorization: `Bearer ${localStorage.getItem("token")}` };
  const patience = AbortSignal.any([signal, AbortSignal.timeout(20000)]);
  const reply = await fetch(`/api/${path}?${new URLSearchParams(query)}`, { headers, signal: patience });
  if (!reply.ok) throw new Refusal(reply.status, await reply.text());
  return reply.json();
}

export function explain(error) {
  return error instanceof Refusal ? error.message : "The dashboard's process does not answer.";
}

const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

/** A large job takes long to read, and must not keep the API server busy. Nor must a hidden tab. */
export async function pauseAfter(began, least, signal) {
  await pause(Math.min(Math.max(least, (3 * (performance.now() - began)) / 1000), 10));
  while (document.hidden && !signal.aborted) await pause(0.5);
}

/**
 * Calls `show` with each answer until `signal` aborts. It returns any trouble that the answer tells of.
 * After a failure the last answer stays in view, marked as out of date. If there was none, or the
 * thing is gone, `fail` is called instead.
 */
export async function poll(path, query, signal, show, fail) {
  let heardAt = null;
  report("Loading", "");
  while (!signal.aborted) {
    const began = performance.now();
    let answer, failure;
    try {
      answer = await request(path, query, signal);
    } catch (error) {
      failure = error;
    }
    if (signal.aborted) return;
    const trouble = failure ? explain(failure) : show(answer);
    if (failure && (!heardAt || failure.status === 404)) {
      heardAt = null;
      report(failure.status === 404 ? "Live" : "Not connected", "");
      fail(trouble);
    } else if (trouble) {
      const since = heardAt ? ` What you see is from ${heardAt.toLocaleTimeString()}.` : "";
      report("Out of date", `${trouble}${since} Trying again.`);
    } else {
      heardAt = new Date();
      report("Live", "");
    }
    await pauseAfter(began, 1.5, signal);
  }
}

function report(state, trouble) {
  if (pulse.textContent !== state) pulse.textContent = pulse.dataset.state = state;
  if (banner.textContent !== trouble) banner.textContent = trouble;
  banner.hidden = !trouble;
}
