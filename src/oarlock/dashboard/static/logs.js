// The end of one replica's log. It is read again and again: a browser keeps only six connections to a
// server, over all its tabs, and a stream would not show a line that is still being redrawn.

import { explain, pauseAfter, request } from "./api.js";
import { el, panel } from "./dom.js";

export function logs({ params, remember }, id, leaving) {
  const menu = (name, label) =>
    el("select", { "aria-label": label, onchange: ({ target }) => choose(name, target.value) });
  const [replicas, attempts] = [menu("replica", "Replica"), menu("attempt", "Attempt")];
  const lines = el("pre.log", { tabindex: 0, "aria-label": "Log" });
  const state = el("span.muted");
  const element = el("section.card.logs", {}, el("div.toolbar", {}, el("h2", {}, "Logs"), state, replicas, attempts), lines);
  const options = (pairs) => pairs.map(([value, text]) => el("option", { value }, text));
  const [drawReplicas, drawAttempts] = [panel(replicas, options), panel(attempts, options)];
  const drawLines = panel(lines, (all) => all.map(line));
  let reading = new AbortController();
  let job, usual, source, asked;

  function choose(name, value) {
    remember(name, value);
    refresh();
  }

  function refresh() {
    const query = { id, replica: params.get("replica") ?? usual, attempt: params.get("attempt") ?? "" };
    [replicas.value, attempts.value] = [query.replica, query.attempt];
    const wanted = JSON.stringify([query, job.uid]);
    if (!query.replica || asked === wanted + job.phase) return;
    if (source !== wanted) drawLines([]);
    [source, asked] = [wanted, wanted + job.phase];
    reading.abort();
    reading = new AbortController();
    follow(query, AbortSignal.any([leaving, reading.signal]));
  }

  async function follow(query, signal) {
    while (!signal.aborted) {
      const began = performance.now();
      let isOver = false;
      try {
        const log = await request("logs", query, signal);
        if (signal.aborted) return;
        isOver = log.ended;
        show(log);
      } catch (error) {
        if (signal.aborted) return;
        state.textContent = `${explain(error)} Trying again.`;
      }
      await pauseAfter(began, isOver ? 10 : 1.5, signal);
    }
  }

  function show(log) {
    const atEnd = lines.scrollHeight - lines.scrollTop - lines.clientHeight < 40;
    const selection = getSelection();
    if (!atEnd || (!selection.isCollapsed && lines.contains(selection.anchorNode))) {
      state.textContent = log.ended ? "ended" : "paused while you read";
      return;
    }
    drawLines(log.lines);
    lines.scrollTop = lines.scrollHeight;
    state.textContent = !log.ended ? "following" : log.lines.length ? "ended" : "nothing was printed";
  }

  return {
    element,
    update(latest) {
      if (latest.uid !== job?.uid) usual = null;
      job = latest;
      // It opens on the culprit, and then stays where it is.
      usual ??= (job.ranks.find((rank) => rank.blame === "now") ?? job.ranks[0])?.replica;
      const numbers = Array.from({ length: Math.min(job.attempt + 1, 100) }, (_, back) => job.attempt - back);
      drawReplicas([...new Set(job.ranks.map(({ replica }) => replica))].map((replica) => [replica, replica]));
      drawAttempts([["", "Latest lines"], ...numbers.map((number) => [number, `Attempt ${number}`])]);
      refresh();
    },
    open(replica) {
      choose("replica", replica);
      lines.focus();
    },
  };
}

function line({ notice, container, text, cut }) {
  if (notice) return el("div.notice", {}, notice);
  const rest = cut > 0 && el("span.notice", {}, ` … ${cut.toLocaleString("en")} more characters`);
  return el("div", {}, container && el("span.muted", {}, `${container} | `), text || " ", rest);
}
