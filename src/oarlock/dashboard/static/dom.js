// Building elements. A string always becomes a text node, so names and logs stay text.

export function el(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  if (classes.length) element.className = classes.join(" ");
  for (const [key, value] of Object.entries(attributes)) {
    if (key === "style") Object.assign(element.style, value);
    else if (key.startsWith("on")) element[key] = value;
    else if (value != null && value !== false) element.setAttribute(key, value);
  }
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

/** Redraws only when `data` has changed, so that focus and selections outlive a refresh. */
export function panel(element, draw) {
  let drawn;
  return (data) => {
    const key = JSON.stringify(data);
    if (key === drawn) return;
    drawn = key;
    const focused = element.contains(document.activeElement) && document.activeElement.dataset.key;
    element.replaceChildren(...[draw(data)].flat().filter(Boolean));
    if (focused) element.querySelector(`[data-key="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
  };
}

/** Text in which `backticks` mark commands. */
export const prose = (text) => text.split("`").map((part, i) => (i % 2 ? el("code", {}, part) : part));

export const hint = (text) => el("p.hint", {}, prose(text));

/** `page` is job or group. */
export const link = (page, id, text) =>
  el("a", { href: `#/${page}/${id.split("/").map(encodeURIComponent).join("/")}`, "data-key": `${page} ${id} ${text}` }, text);

/** To the list, as this tab left it. */
export const backLink = () => el("a.back", { href: `#/?${sessionStorage.getItem("list") ?? ""}` }, "← Jobs");

export const compare = new Intl.Collator("en", { numeric: true }).compare;

/** `sort` is the key of the column that sorts, with a minus before it if that is downwards. */
export const sortHeading = (tag, name, key, sort, sortBy) =>
  el(
    tag,
    { scope: "col", "aria-sort": { [key]: "ascending", [`-${key}`]: "descending" }[sort] },
    el("button", { "data-key": key, onclick: () => sortBy(key) }, name),
  );

export function badge(job) {
  if (job.diverged && job.phase !== "Failed") return el("span.badge.warn", {}, `${job.phase}, diverged`);
  const tone = job.phase === "Failed" ? "bad" : job.troubled ? "warn" : job.phase.toLowerCase();
  return el(`span.badge.${tone}`, {}, job.phase);
}

export function duration(seconds) {
  if (seconds < 10) return `${Math.max(seconds, 0).toFixed(1)} s`;
  for (const [unit, size] of [["d", 86400], ["h", 3600], ["min", 60]]) {
    if (seconds >= 2 * size) return `${Math.floor(seconds / size)} ${unit}`;
  }
  return `${Math.round(seconds)} s`;
}

export const percent = (share) => `${Math.round(100 * share)}%`;

// Making one takes far longer than using it.
const formats = {};

export function figure(value, digits = 3) {
  if (typeof value !== "number") return value;
  const isExtreme = value !== 0 && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e6);
  return isExtreme ? value.toExponential(2).replace(/\.?0+e/, "e") : (formats[digits] ??= new Intl.NumberFormat("en", { maximumSignificantDigits: digits })).format(value);
}

export const steps = ({ step, total }) =>
  step.toLocaleString("en") + (total ? ` of ${total.toLocaleString("en")}` : "");

/** A run's start tells it from others of its name. */
export function whereabouts({ kind, where, group, id, createdAt }) {
  const began = new Date(1000 * createdAt).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" });
  const place = id.startsWith("local/") ? `${where}, ${began}` : where;
  return [`${kind} · ${place}`, group && " · ", group && link("group", group.id, `group ${group.name}`)];
}
