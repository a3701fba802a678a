// A group: one number's curves on one chart, and a table of what differs between its jobs.

import { poll } from "./api.js";
import { chart } from "./chart.js";
import { backLink, badge, compare, duration, el, figure, hint, link, panel, sortHeading } from "./dom.js";

// Neighbours are a golden angle apart.
const colour = (index) => `oklch(62% 0.16 ${(255 + 137.5 * index) % 360})`;

export function showGroup({ main, params, remember }, id, signal) {
  let group = null;
  let asking = new AbortController();
  const plot = chart((step) => `step ${step.toLocaleString("en")}`, signal);
  const numbers = el("select", {
    "aria-label": "Number",
    onchange() {
      remember("number", numbers.value);
      ask();
    },
  });
  const curves = el("section.card.compared", {}, el("div.toolbar", {}, el("h2", {}, "Curves"), numbers), plot.element);
  const [head, body] = [el("div.head"), el("div.card.flush.scrolls", { tabindex: 0, role: "region", "aria-label": "Jobs" })];
  const back = backLink();
  main.replaceChildren(back, hint("Loading…"));

  const point = ({ target }) => plot.highlight(target.closest("tbody tr")?.dataset.id);
  for (const name of ["pointerover", "focusin"]) body.addEventListener(name, point);
  for (const name of ["pointerleave", "focusout"]) body.addEventListener(name, () => plot.highlight(null));

  const drawHead = panel(head, ([name, about]) => el("div", {}, el("h1", {}, name), el("p.muted", {}, about)));
  const drawNumbers = panel(numbers, (names) => names.map((name) => el("option", { value: name }, name)));
  const drawTable = panel(body, ({ jobs, sort }) => {
    const sortBy = (key) => {
      const isBest = !key.startsWith("number:") || !group.highestFirst.includes(key.slice(7));
      remember("sort", sort.replace(/^-/, "") === key ? flipped(sort) : isBest ? key : `-${key}`);
      draw();
    };
    const all = columns(group);
    const heads = all.map(({ key, name }) => sortHeading("th", name, key, sort, sortBy));
    const row = (job) => el("tr", { "data-id": job.id }, all.map(({ cell }) => el("td", {}, cell(job))));
    return el("table.comparison", {}, el("thead", {}, el("tr", {}, heads)), el("tbody", {}, jobs.map(row)));
  });

  function draw() {
    const { name, where, jobs, number, highestFirst } = group;
    const usual = number ? `${highestFirst.includes(number) ? "-" : ""}number:${number}` : "name";
    const sort = params.get("sort") ?? usual;
    const phases = [...Map.groupBy(jobs, (job) => job.phase)].map(([phase, some]) => `${some.length} ${phase.toLowerCase()}`);
    document.title = `${name} · Oarlock`;
    drawHead([name, `Group · ${where} · ${phases.join(", ")}`]);
    drawNumbers(group.numbers);
    numbers.value = number;
    drawTable({ sort, jobs: sorted(group, sort).map((job) => ({ ...job, curve: null })) });
    curves.hidden = !group.numbers.length;
    const line = (job) => ({ key: job.id, name: job.name, points: job.curve, colour: job.colour, wild: job.diverged });
    plot.draw(number, jobs.map(line));
  }

  function show(latest) {
    group = latest;
    group.jobs.forEach((job, index) => (job.colour = colour(index)));
    if (!body.isConnected) main.replaceChildren(back, head, curves, body);
    draw();
    return "";
  }

  function ask() {
    asking.abort();
    asking = new AbortController();
    const fail = (trouble) =>
      main.replaceChildren(back, el("div.card.empty", {}, el("h2", {}, "This group cannot be shown"), hint(trouble)));
    poll("group", { id, number: params.get("number") ?? "" }, AbortSignal.any([signal, asking.signal]), show, fail);
  }
  ask();
}

const flipped = (sort) => (sort.startsWith("-") ? sort.slice(1) : `-${sort}`);

/** Each has a `value` to sort by, and a `cell` to show. */
function columns({ jobs, differing, numbers }) {
  const column = (key, name, value, cell = value) => ({ key, name, value, cell: (job) => (value(job) == null ? "–" : cell(job)) });
  const title = (job) => [el("i.swatch", { style: { background: job.colour } }), link("job", job.id, job.name)];
  const own = (field, name) => (job) => (Object.hasOwn(job[field], name) ? job[field][name] : null);
  return [
    column("name", "Job", (job) => job.name, title),
    ...differing.map((name) => column(`value:${name}`, name, own("differs", name))),
    ...numbers.map((name) => column(`number:${name}`, name, own("numbers", name), (job) => figure(job.numbers[name], 5))),
    column("phase", "Phase", (job) => job.phase, badge),
    column("step", "Step", (job) => job.progress?.step, (job) => job.progress.step.toLocaleString("en")),
    column("took", "Took", (job) => job.took, (job) => duration(job.took)),
    column("hours", "GPU-hours", (job) => job.hours, (job) => job.hours.toFixed(2)),
  ].filter(({ value }) => jobs.some((job) => value(job) != null));
}

/** By a reported number, those that lack it or have diverged come last in either direction. */
function sorted(group, sort) {
  const all = columns(group);
  const { key, value } = all.find((column) => column.key === sort.replace(/^-/, "")) ?? all[0];
  const sign = sort.startsWith("-") ? -1 : 1;
  const isOdd = (job) => (job.diverged ? 3 : typeof value(job) === "string" ? 2 : 0);
  const lateness = (job) => (key.startsWith("number:") && isOdd(job)) || +(value(job) == null);
  const order = (a, b) => (Number.isNaN(a - b) ? compare(`${a}`, `${b}`) : a - b);
  return group.jobs.toSorted((a, b) => lateness(a) - lateness(b) || sign * order(value(a), value(b)));
}
