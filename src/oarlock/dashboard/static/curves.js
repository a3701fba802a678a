// The step rate and the loss over time. Plotly is large, so it is loaded only once there is a curve.

import { el, hint } from "./dom.js";

// The places in a point: time, attempt, step, rate, loss.
const MEASURES = { "Steps a second": 3, Loss: 4 };
const dark = matchMedia("(prefers-color-scheme: dark)");
let loading;

function plotly() {
  return (loading ??= new Promise((onload, onerror) => {
    document.head.append(el("script", { src: "/plotly.min.js", onload, onerror }));
  })).catch((error) => {
    loading = null;
    throw error;
  });
}

export function curves(element, whyEmpty, signal) {
  const plots = Object.fromEntries(Object.keys(MEASURES).map((name) => [name, el("div.plot")]));
  const figures = Object.entries(plots).map(([name, plot]) => el("figure", {}, el("figcaption", {}, name), plot));
  let points = [];
  let drawn;

  async function draw() {
    if (!points.length) return element.replaceChildren(hint(whyEmpty));
    await plotly();
    if (signal.aborted) return;
    if (!figures[0].isConnected) element.replaceChildren(el("div.figures", {}, figures));
    Object.entries(MEASURES).forEach(([name, place], index) => {
      const known = points.filter((point) => point[place] != null);
      figures[index].hidden = !known.length;
      if (known.length) Plotly.react(plots[name], traces(known, place), layout(), { displayModeBar: false, responsive: true });
    });
  }

  dark.addEventListener("change", draw, { signal });
  signal.addEventListener("abort", () => Object.values(plots).forEach((plot) => window.Plotly?.purge(plot)));
  return (latest) => {
    const key = JSON.stringify([latest.length, latest.at(-1)]);
    points = latest;
    if (key !== drawn) draw().catch(() => (drawn = null));
    drawn = key;
  };
}

const colour = (name) => getComputedStyle(document.body).getPropertyValue(name).trim();

/** One for each attempt, so that a restart shows as a gap. */
function traces(points, place) {
  return [...Map.groupBy(points, (point) => point[1])].map(([attempt, own]) => ({
    x: own.map((point) => new Date(1000 * point[0])),
    y: own.map((point) => point[place]),
    customdata: own.map((point) => point[2]),
    mode: own.length > 1 ? "lines" : "markers",
    line: { color: colour("--accent"), width: 2 },
    hovertemplate: `%{y:.4~g} at step %{customdata}, attempt ${attempt}<extra></extra>`,
  }));
}

function layout() {
  const axis = { gridcolor: colour("--line"), zeroline: false, automargin: true, nticks: 4, fixedrange: true };
  return {
    margin: { l: 8, r: 8, t: 4, b: 8 },
    showlegend: false,
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { color: colour("--muted"), family: "system-ui, sans-serif", size: 11 },
    xaxis: { ...axis, showgrid: false, tickformat: "%H:%M:%S", tickangle: 0 },
    yaxis: { ...axis, rangemode: "tozero" },
  };
}
