// Every job, with search, filters and sorting.

import { poll } from "./api.js";
import { badge, compare, duration, el, figure, hint, link, panel, percent, sortHeading, steps, whereabouts } from "./dom.js";

// More rows than this are drawn on request.
const PAGE = 200;
const FILTERS = {
  All: () => true,
  "Needs a look": (job) => job.troubled,
  Running: (job) => job.phase === "Running",
  Waiting: (job) => ["Created", "Restarting", "Suspended"].includes(job.phase),
  Succeeded: (job) => job.phase === "Succeeded",
  Failed: (job) => job.phase === "Failed",
};
// How each column sorts.
const COLUMNS = {
  Job: (job) => job.name,
  Phase: (job) => job.phase,
  Cause: (job) => job.cause,
  Progress: (job) => job.progress?.step ?? -1,
  Goodput: (job) => job.progress?.goodput ?? -1,
  Restarts: (job) => job.restarts,
  Age: (job) => -job.createdAt,
};

export function showList({ main, params, remember }, signal) {
  let answer = null;
  let shown = PAGE;
  const choose = (name, value) => {
    remember(name, value);
    shown = PAGE;
    draw();
  };
  const search = el("input", {
    type: "search",
    placeholder: "Search names, groups, kinds and causes",
    "aria-label": "Search",
    value: params.get("q"),
    oninput: () => choose("q", search.value),
  });
  const [chips, body, footer] = [el("div.chips"), el("div", {}, hint("Loading…")), el("p.hint")];
  document.title = "Jobs · Oarlock";
  main.replaceChildren(el("h1", {}, "Jobs"), el("div.toolbar", {}, search, chips), body, footer);
  addEventListener("keydown", (event) => focusOnSlash(event, search), { signal });

  const drawChips = panel(chips, ({ counts, chosen }) =>
    counts.map(([name, count]) =>
      el(
        "button.chip",
        { "aria-pressed": `${name === chosen}`, "data-key": name, onclick: () => choose("show", name) },
        `${name} `,
        el("span", {}, count),
      ),
    ),
  );
  const drawBody = panel(body, ({ rows, sort, more, empty }) => {
    if (empty) return el("div.card.empty", {}, el("h2", {}, empty[0]), hint(empty[1]));
    const showMore = () => {
      shown += 5 * PAGE;
      draw();
    };
    return [
      table(rows, sort, (name) => choose("sort", name === sort ? `-${name}` : name)),
      more > 0 && el("button.more", { "data-key": "more", onclick: showMore }, `Show more (${more} left)`),
    ];
  });

  function draw() {
    sessionStorage.setItem("list", params);
    if (!answer) return;
    const terms = (params.get("q") ?? "").toLowerCase().split(/\s+/);
    const found = answer.jobs.filter((job) => {
      const text = [job.name, job.group?.name, job.kind, job.where, job.phase, job.cause, job.message].join(" ").toLowerCase();
      return terms.every((term) => text.includes(term));
    });
    const chosen = Object.hasOwn(FILTERS, params.get("show")) ? params.get("show") : "All";
    const sort = params.get("sort") ?? "Age";
    const jobs = sorted(found.filter(FILTERS[chosen]), sort);
    const counts = Object.entries(FILTERS).map(([name, test]) => [name, found.filter(test).length]);
    const rows = jobs.slice(0, shown).map((job) => ({ ...job, age: age(job) }));
    drawChips({ counts, chosen });
    drawBody({ rows, sort, more: jobs.length - shown, empty: !jobs.length && whyEmpty(answer) });
  }

  const show = (latest) => {
    answer = latest;
    draw();
    const { state, message } = latest.cluster;
    const cluster = { live: `, and the cluster's jobs in ${message}`, none: ". No cluster is configured" };
    footer.textContent = `The runs of the dashboard's directory${cluster[state] ?? ""}.`;
    return state === "lost" ? `The cluster cannot be read: ${message}` : "";
  };
  poll("jobs", {}, signal, show, (trouble) => drawBody({ empty: ["Not connected", trouble] }));
}

function whyEmpty({ jobs, cluster }) {
  if (jobs.length) return ["No job matches", "Change the search or the filter."];
  if (cluster.state === "connecting") return ["Loading…", "Connecting to the cluster."];
  return ["No jobs yet", "Start one with `oarlock run` in this directory, or with `oarlock submit`."];
}

function sorted(jobs, sort) {
  const name = sort.replace("-", "");
  const key = Object.hasOwn(COLUMNS, name) ? COLUMNS[name] : COLUMNS.Age;
  const order = (a, b) => (typeof a === "string" ? compare(a, b) : a - b);
  const sign = sort.startsWith("-") ? -1 : 1;
  return jobs.sort((a, b) => sign * order(key(a), key(b)) || compare(a.id, b.id));
}

function age(job) {
  const seconds = Date.now() / 1000 - job.createdAt;
  return !job.createdAt ? "" : seconds < 120 ? "just now" : duration(seconds);
}

function table(jobs, sort, sortBy) {
  const heading = (name) => sortHeading(`th.${name.toLowerCase()}`, name, name, sort, sortBy);
  const head = el("thead", {}, el("tr", {}, Object.keys(COLUMNS).map(heading)));
  return el("div.card.flush", {}, el("table", {}, head, el("tbody", {}, jobs.map(row))));
}

function row(job) {
  const { progress } = job;
  const none = () => el("span.muted", {}, "–");
  return el(
    "tr",
    {},
    el("td.job", {}, link("job", job.id, job.name), el("small", {}, whereabouts(job))),
    el("td.phase", {}, badge(job)),
    el("td.cause", { title: job.message }, job.cause, el("small", {}, job.message)),
    el("td.progress", {}, progress ? progressCell(progress) : none()),
    el("td.goodput", {}, progress ? percent(progress.goodput) : none()),
    el("td.restarts", {}, job.restarts || none()),
    el("td.age", {}, job.age),
  );
}

function progressCell(progress) {
  const { rate, loss, step, total } = progress;
  const measures = [rate && `${figure(rate)}/s`, loss != null && `loss ${figure(loss)}`];
  return [
    `step ${steps(progress)}`,
    total && el("progress", { value: step, max: total, "aria-label": "Steps done" }),
    el("small", {}, measures.filter(Boolean).join(" · ")),
  ];
}

function focusOnSlash(event, input) {
  if (event.key === "/" && event.target !== input) {
    event.preventDefault();
    input.focus();
  }
}
