// One replica's log, which opens at its end and follows.

import { explain, pause, request } from "./api.js";
import { el, panel } from "./dom.js";

const MOST_LINES = 5000;

export function logs({ params, remember }, id, leaving) {
  const menu = (name, label) =>
    el("select", { "aria-label": label, onchange: ({ target }) => choose(name, target.value) });
  const [replicas, attempts] = [menu("replica", "Replica"), menu("attempt", "Attempt")];
  const lines = el("pre.log", { tabindex: 0, "aria-label": "Log" });
  const state = el("span.muted");
  const element = el("section.card.logs", {}, el("div.toolbar", {}, el("h2", {}, "Logs"), state, replicas, attempts), lines);
  const options = (pairs) => pairs.map(([value, text]) => el("option", { value }, text));
  const [drawReplicas, drawAttempts] = [panel(replicas, options), panel(attempts, options)];
  let reading = new AbortController();
  let usual, shown;

  function choose(name, value) {
    remember(name, value);
    refresh();
  }

  function refresh() {
    const query = { id, replica: params.get("replica") ?? usual, attempt: params.get("attempt") ?? "" };
    [replicas.value, attempts.value] = [query.replica, query.attempt];
    if (!query.replica || JSON.stringify(query) === shown) return;
    shown = JSON.stringify(query);
    reading.abort();
    reading = new AbortController();
    follow(query, AbortSignal.any([leaving, reading.signal]));
  }

  async function follow(query, signal) {
    lines.replaceChildren();
    while (!signal.aborted) {
      try {
        const reply = await request("logs", query, signal);
        lines.replaceChildren();
        state.textContent = "following";
        for await (const batch of batches(reply)) append(batch);
        state.textContent = lines.hasChildNodes() ? "ended" : "nothing was printed";
        return;
      } catch (error) {
        if (signal.aborted) return;
        state.textContent = explain(error);
        await pause(3);
      }
    }
  }

  function append(batch) {
    const atEnd = lines.scrollHeight - lines.scrollTop - lines.clientHeight < 40;
    lines.append(...batch.slice(-MOST_LINES).map(line));
    while (lines.childElementCount > MOST_LINES) lines.firstChild.remove();
    if (atEnd) lines.scrollTop = lines.scrollHeight;
  }

  return {
    element,
    update(job) {
      // It opens on the culprit, and then stays where it is.
      usual ??= (job.ranks.find((rank) => rank.blame === "now") ?? job.ranks[0])?.replica;
      const numbers = Array.from({ length: Math.min(job.attempt + 1, 100) }, (_, back) => job.attempt - back);
      drawReplicas(job.ranks.map(({ replica }) => [replica, replica]));
      drawAttempts([["", "Latest lines"], ...numbers.map((number) => [number, `Attempt ${number}`])]);
      refresh();
    },
    open(replica) {
      choose("replica", replica);
      lines.focus();
    },
  };
}

function line({ notice, container, text }) {
  return notice ? el("div.notice", {}, notice) : el("div", {}, container && el("span.muted", {}, `${container} | `), text || " ");
}

async function* batches(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const whole = (rest + chunk.value).split("\n");
    rest = whole.pop();
    yield whole.map((text) => JSON.parse(text));
    await pause(0.05); // So that a flood of lines is drawn in few steps.
  }
}
