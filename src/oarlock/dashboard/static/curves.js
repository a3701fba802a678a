// A job's step rate and each number that it has reported, over time.

import { chart } from "./chart.js";

const clock = (seconds) => new Date(1000 * seconds).toLocaleTimeString("en-GB");

/** The result takes `[name, samples]` pairs. A sample is time, attempt, step and value. */
export function curves(element, signal) {
  const charts = new Map();
  return (measures) => {
    for (const [name] of measures) if (!charts.has(name)) charts.set(name, chart(clock, signal));
    const figures = measures.map(([name]) => charts.get(name).element);
    if (figures.length !== element.children.length || figures.some((one) => !one.isConnected)) {
      element.replaceChildren(...figures);
    }
    for (const [name, samples] of measures) charts.get(name).draw(name, byAttempt(samples));
  };
}

/** So that a restart shows as a gap. */
function byAttempt(samples) {
  return [...Map.groupBy(samples, ([, attempt]) => attempt)].map(([attempt, own]) => ({
    key: `${attempt}`,
    name: `attempt ${attempt}`,
    points: own.map(([at, , , value]) => [at, value]),
    colour: "var(--accent)",
  }));
}
