// A line chart in SVG. A charting library would take longer to load than a page may take to draw.

import { el, figure } from "./dom.js";

const MARGIN = { left: 54, right: 14, top: 8, bottom: 22 };

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.append(...children);
  return element;
}

/**
 * `draw(title, lines)` takes lines of `{ key, name, points: [[x, y]], colour, wild }`. A `y` that is no
 * number leaves a gap. A `wild` line has no say in the scale, and is cut off at its edge.
 */
export function chart(formatX, signal) {
  const [caption, readout, plot] = [el("strong"), el("span"), el("div.plot")];
  const element = el("figure", {}, el("figcaption", {}, caption, readout), plot);
  let [title, lines, drawn, placed] = ["", [], null, []];

  function render() {
    const { clientWidth: width, clientHeight: height } = plot;
    const key = JSON.stringify([width, title, lines]);
    if (!width || key === drawn) return;
    drawn = key;
    const known = (some) => some.flatMap((line) => line.points).filter(([, y]) => Number.isFinite(y));
    const tame = known(lines.filter((line) => !line.wild));
    const ys = (tame.length ? tame : known(lines)).map(([, y]) => y);
    const x = scale(lines.flatMap((line) => line.points.map(([at]) => at)), MARGIN.left, width - MARGIN.right);
    const y = scale(ys, height - MARGIN.bottom, MARGIN.top, true);
    caption.textContent = title + (y.isLog ? " (log scale)" : "");
    const inside = (value) => Math.min(Math.max(y(value), MARGIN.top / 2), height - MARGIN.bottom + 2);
    placed = [];
    const path = (line) => {
      let [d, isDown] = ["", false];
      for (const [at, value] of line.points) {
        const shows = Number.isFinite(value) && !Number.isNaN(y(value));
        const place = shows && `${x(at).toFixed(1)},${inside(value).toFixed(1)}`;
        if (shows) d += isDown ? `L${place}` : `M${place}h0`;
        if (shows) placed.push([x(at), inside(value), at, value, line]);
        isDown = shows;
      }
      const kind = `trace${line.wild ? " wild" : ""}${d.includes("L") ? "" : " dots"}`;
      return svg("path", { d, class: kind, stroke: line.colour, "data-line": line.key });
    };
    const grid = y.ticks(4).flatMap((value) => [
      svg("line", { x1: MARGIN.left, x2: width - MARGIN.right, y1: y(value), y2: y(value) }),
      svg("text", { x: MARGIN.left - 6, y: y(value) + 4, "text-anchor": "end" }, figure(value)),
    ]);
    const labels = x.ticks(width / 130).map((at) => {
      const anchor = x(at) > width - 36 ? "end" : "middle";
      return svg("text", { x: x(at), y: height - 5, "text-anchor": anchor }, formatX(at));
    });
    const label = `${title}, as a chart`;
    plot.replaceChildren(svg("svg", { width, height, role: "img", "aria-label": label }, ...grid, ...labels, ...lines.map(path)));
  }

  function highlight(key) {
    for (const path of plot.querySelectorAll(".trace")) {
      path.classList.toggle("faint", key != null && path.dataset.line !== key);
    }
  }

  plot.onpointermove = ({ clientX, clientY }) => {
    const { left, top } = plot.getBoundingClientRect();
    const distance = ([x, y]) => Math.hypot(x + left - clientX, y + top - clientY);
    if (!placed.length) return;
    const [, , at, value, line] = placed.reduce((a, b) => (distance(b) < distance(a) ? b : a));
    readout.textContent = `${figure(value)} at ${formatX(at)}, ${line.name}`;
    highlight(line.key);
  };
  plot.onpointerleave = () => {
    readout.textContent = "";
    highlight(null);
  };
  const sizes = new ResizeObserver(render);
  sizes.observe(plot);
  signal.addEventListener("abort", () => sizes.disconnect());

  function draw(name, latest) {
    [title, lines] = [name, latest];
    render();
  }
  return { element, draw, highlight };
}

/** From values to pixels. Values that span three powers of ten are shown by their logarithm. */
function scale(values, from, to, mayBeLog = false) {
  const least = values.reduce((a, b) => Math.min(a, b), values[0] ?? 0);
  const most = values.reduce((a, b) => Math.max(a, b), values[0] ?? 1);
  const isLog = mayBeLog && least > 0 && most / least > 1000;
  const [forth, back] = isLog ? [Math.log10, (power) => 10 ** power] : [Number, Number];
  // Noise about a steady value must not fill the chart.
  const room = mayBeLog && !isLog ? Math.max(0.2 * Math.abs(most) - (most - least), 0) / 2 : 0;
  const [low, high] = [forth(least - room), forth(most + room)];
  const span = high - low || 1;
  const place = (value) => from + ((to - from) * (forth(value) - low)) / span;
  const ticks = (count) => {
    const rough = Math.max(span / Math.max(count, 2), isLog || !mayBeLog ? 1 : 0);
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= 0.8 * rough);
    const first = Math.ceil(low / step);
    return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, n) => back((first + n) * step));
  };
  return Object.assign(place, { isLog, ticks });
}
