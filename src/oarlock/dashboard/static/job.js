// One job: why it is where it is, its attempts, ranks, curves, stacks, results and logs.

import { poll } from "./api.js";
import { curves } from "./curves.js";
import { backLink, badge, duration, el, figure, hint, panel, percent, prose, steps, whereabouts } from "./dom.js";
import { logs } from "./logs.js";

const NEEDS_AGENT =
  "Steps and curves come from the agent, under PyTorch or with `oarlock.report`. A local run has it." +
  ' On a cluster, set the annotation `oarlock/agent: "true"`.';
// Above this many, a rank is a square with no name on it.
const MOST_NAMED = 48;

export function showJob(view, id, signal) {
  const section = (title, ...classes) => {
    const body = el("div");
    return [el(["section", "card", ...classes].join("."), {}, el("h2", {}, title), body), body];
  };
  const head = el("div.head");
  const why = el("section.card.why");
  const [[attempts, timeline], [ranks, grid], [progress, plots], [stacks, folded], [about, facts]] = [
    "Attempts", "Ranks", "Progress", "Stacks", "About",
  ].map((title) => section(title, title.toLowerCase()));
  plots.className = "figures";
  const log = logs(view, id, signal);
  const cards = el("div.cards", {}, why, attempts, ranks, progress, stacks, about, log.element);
  const back = backLink();
  view.main.replaceChildren(back, hint("Loading…"));

  const drawHead = panel(head, heading);
  const drawWhy = panel(why, diagnosis);
  const drawTimeline = panel(timeline, attemptRows);
  const drawGrid = panel(grid, (replicas) => rankGrid(replicas, log.open));
  const drawStacks = panel(folded, stackList);
  const drawFacts = panel(facts, factList);
  const drawCurves = curves(plots, signal);

  const show = (job) => {
    if (!cards.isConnected) view.main.replaceChildren(back, head, cards);
    document.title = `${job.name}: ${job.cause} · Oarlock`;
    const { message, evidence, advice, cause, troubled, phase } = job;
    why.dataset.tone = phase === "Failed" ? "bad" : troubled ? "warn" : "fine";
    drawHead({ ...job, timeline: null, ranks: null, curves: null, stacks: null });
    drawWhy({ message, evidence, advice, cause, troubled });
    drawTimeline(job.timeline);
    drawGrid(job.ranks);
    drawStacks(job.stacks);
    drawFacts(job.about.concat(job.progress ? [] : [["Progress", NEEDS_AGENT]]));
    [progress.hidden, stacks.hidden] = [!job.curves.length, !job.stacks];
    about.classList.toggle("whole", stacks.hidden);
    drawCurves(job.curves);
    log.update(job);
    return "";
  };
  const fail = (trouble) =>
    view.main.replaceChildren(back, el("div.card.empty", {}, el("h2", {}, "This job cannot be shown"), hint(trouble)));
  poll("job", { id }, signal, show, fail);
}

function heading(job) {
  const { progress } = job;
  const lost = Object.entries(progress?.lost ?? {}).map(([cause, seconds]) => `${cause}: ${duration(seconds)}`);
  const stat = (name, value, title) => value != null && el("div", { title }, el("dt", {}, name), el("dd", {}, value));
  return [
    el("div", {}, el("h1", {}, job.name, badge(job)), el("p.muted", {}, whereabouts(job))),
    el(
      "dl.stats",
      {},
      stat("Running", `${job.running} of ${job.replicas}`),
      stat("Restarts", job.restarts),
      stat("Step", progress && steps(progress)),
      stat("Steps a second", figure(progress?.rate)),
      stat("Loss", figure(progress?.loss)),
      stat("Goodput", progress && percent(progress.goodput), `Time lost. ${lost.join(", ")}`),
      stat("Took", job.took == null ? null : duration(job.took)),
      stat("GPU-hours", job.hours?.toFixed(2)),
      stat("Slowest", progress?.slow || null),
    ),
  ];
}

function diagnosis({ cause, message, evidence, advice, troubled }) {
  const fact = ({ text, log }) => el("li", {}, text, log.length > 0 && el("pre", { tabindex: 0 }, log.join("\n")));
  return [
    el("h2", {}, cause),
    el("p.message", {}, message),
    evidence.length > 0 && el("ul.evidence", {}, evidence.map(fact)),
    troubled && el("h3", {}, "What to do"),
    ...(troubled ? advice.map((text) => el("p", {}, prose(text))) : []),
  ];
}

function factList(facts) {
  const value = (name, text) => (["Command", "Commit"].includes(name) ? el("code", {}, text) : prose(text));
  const fact = ([name, text]) => [el("dt", {}, name), el("dd", {}, value(name, text))];
  return el("dl.facts", {}, facts.flatMap(fact));
}

function attemptRows(attempts) {
  const parts = attempts.flatMap((attempt) => attempt.parts);
  if (!parts.length) return hint("Nothing has started yet.");
  const from = Math.min(...parts.map((part) => part[1]));
  const span = Math.max(...parts.map((part) => part[2])) - from;
  const bar = ([kind, begin, end]) =>
    el(`span.${kind}`, {
      role: "img",
      title: `${kind}, ${duration(end - begin)}`,
      style: { left: `${(100 * (begin - from)) / span}%`, width: `${(100 * (end - begin)) / span}%` },
    });
  const row = ({ number, open, cause, message, stepsLost, parts }) =>
    el(
      "li",
      {},
      el("span.muted", {}, `#${number}`),
      el("div.track", {}, parts.map(bar)),
      el("span", { title: message }, cause, open && el("span.muted", {}, ", now")),
      !open && el("small", {}, message, stepsLost != null && ` Steps lost: ${stepsLost}.`),
    );
  const total = (kind) => parts.filter((part) => part[0] === kind).reduce((sum, [, a, b]) => sum + b - a, 0);
  const kinds = ["waiting", "starting", "training", "running", "stalled"].filter(total);
  return [
    el("ol.timeline", {}, attempts.map(row)),
    legend(kinds.map((kind) => [kind, `${kind} ${duration(total(kind))}`])),
  ];
}

function rankGrid(replicas, openLog) {
  if (!replicas.length) return hint("The job has no replicas.");
  const named = replicas.length <= MOST_NAMED;
  const blame = { now: ", to blame", earlier: ", to blame in an earlier attempt" };
  const cell = ({ replica, rank, state, blame: when, doing }, index) => {
    const name = rank == null ? replica : `${rank} · ${replica}`;
    const label = `${rank == null ? replica : `Rank ${rank} (${replica})`}: ${doing || state}${blame[when] ?? ""}`;
    // A thousand stops would bury the rest of the page. The log's own menu has every replica.
    const tabindex = named || when || !index ? 0 : -1;
    return el(
      `button.rank.${state}`,
      { "data-blame": when, "data-key": name, title: label, "aria-label": label, tabindex, onclick: () => openLog(replica) },
      (named || when === "now") && name,
      named && doing && el("small", {}, doing),
    );
  };
  const hasCulprit = (group) => group.some((replica) => replica.blame === "now");
  const nodes = [...Map.groupBy(replicas, (replica) => replica.node ?? "no node")];
  nodes.sort(([, a], [, b]) => hasCulprit(b) - hasCulprit(a));
  const node = ([name, group]) => el("div.node", {}, el("small", {}, name), el("div", {}, group.map(cell)));
  const states = [...new Set(replicas.map((replica) => replica.state))].map((state) => [state, state]);
  if (hasCulprit(replicas)) states.push(["culprit", "to blame"]);
  if (replicas.some((replica) => replica.blame === "earlier")) states.push(["earlier", "blamed earlier"]);
  return [el(named ? "div.nodes" : "div.nodes.dense", {}, nodes.map(node)), legend(states)];
}

function stackList(taken) {
  if (!taken) return null;
  const who = ({ ranks, replicas }) =>
    ranks.length > 4 ? `${ranks.length} ranks` : ranks.length ? `Rank ${ranks.join(", ")}` : replicas.join(", ");
  const stack = (one, index) =>
    el(
      "details",
      { open: index === 0 && "" },
      el("summary", {}, el("strong", {}, who(one)), " ", el("code", {}, one.where), " ", el("span.muted", {}, one.state)),
      el("small", {}, one.replicas.join(", ")),
      el("pre", { tabindex: 0 }, one.frames.join("\n") || "Python gave no stack."),
    );
  const when = new Date(1000 * taken.at).toLocaleTimeString();
  const occasion = taken.request ? "on request" : "at a stall";
  return [el("p.hint", {}, `Taken ${occasion} in attempt ${taken.attempt}, at ${when}.`), ...taken.stacks.map(stack)];
}

function legend(entries) {
  return el("ul.legend", {}, entries.map(([kind, text]) => el("li", {}, el(`i.${kind}`), text)));
}
