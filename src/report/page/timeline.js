// Memory over time, with the limit drawn in.
import { html, onWidth, refill, svg } from "./dom.js";
import { bytes, count, duration } from "./format.js";

const PLOT = { height: 210, left: 64, right: 14, top: 18, bottom: 24 };
const TICKS = 4;
const MOST_DOTS = 60;
// A limit further above the data than this would flatten it, so it is named and not drawn to scale.
const LIMIT_REACH = 8;
// From zero, a change smaller than this share of the peak would look flat, so the axis starts near the data.
const VISIBLE_CHANGE = 0.25;
const SECOND_STEPS = [
  0.1,
  0.25,
  0.5,
  1,
  2,
  5,
  10,
  15,
  30,
  60,
  120,
  300,
  600,
  900,
  1800,
  3600,
  7200,
  21600,
  43200,
];

function multiples(step, least, most) {
  const first = Math.ceil(least / step);
  return Array.from({ length: Math.floor(most / step) - first + 1 }, (_, index) => (first + index) * step);
}

function extent(points) {
  const values = points.map(([, value]) => value);
  return [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
}

// The values at the bottom and the top of the plot. Labels have three digits, so it spans at least 4% of the peak.
function valueRange(points, limit) {
  const [low, peak] = extent(points);
  if (peak > low && peak - low < peak * VISIBLE_CHANGE) {
    const margin = Math.max((peak - low) * 0.15, peak * 0.02);
    const reachesLimit = limit > 0 && limit - low <= (peak - low) * LIMIT_REACH;
    return [low - margin, Math.max(peak + margin, reachesLimit ? limit : 0)];
  }
  return [0, Math.max(peak * 1.15, limit <= peak * LIMIT_REACH ? limit ?? 0 : 0)];
}

function valueStep(most, format) {
  const rough = Math.max(1, most / TICKS);
  if (format === bytes) return 2 ** Math.ceil(Math.log2(rough));
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
}

function seriesMarks({ key, title, points }, format, x, y) {
  const dot = ([seconds, value]) =>
    svg(
      "circle",
      { cx: x(seconds), cy: y(value), r: 3 },
      svg("title", `${title}: ${format(value)} at ${duration(seconds)}`),
    );
  const line = svg("polyline", {
    points: points.map(([seconds, value]) => `${x(seconds)},${y(value)}`).join(" "),
  });
  return svg(`g.series.${key}`, line, points.length <= MOST_DOTS && points.map(dot));
}

function drawPlot(width, series, format, limit) {
  const points = series.flatMap((each) => each.points);
  const end = points.reduce((most, [seconds]) => Math.max(most, seconds), 0) || 1;
  const [least, most] = valueRange(points, limit);
  const isToScale = limit > 0 && limit <= most;
  const x = (seconds) => PLOT.left + (seconds / end) * (width - PLOT.left - PLOT.right);
  const y = (value) => PLOT.top + ((most - value) / (most - least)) * (PLOT.height - PLOT.top - PLOT.bottom);
  const rule = (value) => svg("line", { x1: x(0), x2: x(end), y1: y(value), y2: y(value) });
  const label = (left, top, anchor, text) => svg("text", { x: left, y: top, "text-anchor": anchor }, text);
  const timeStep = SECOND_STEPS.find((step) => step * TICKS >= end) ?? end / TICKS;
  const limitAt = isToScale ? limit : most;
  const limitText = `limit ${bytes(limit)}${isToScale ? "" : ", far above"}`;
  return svg(
    "svg",
    {
      width,
      height: PLOT.height,
      role: "img",
      "aria-label": `${series.map((each) => each.title).join(" and ")} over time`,
    },
    multiples(valueStep(most - least, format), least, most).map((value) =>
      svg("g.grid", rule(value), label(x(0) - 8, y(value) + 4, "end", format(value)))
    ),
    multiples(timeStep, 0, end).map((seconds) =>
      label(x(seconds), PLOT.height - 6, "middle", duration(seconds))
    ),
    limit > 0 && svg("g.limit", isToScale && rule(limitAt), label(x(end), y(limitAt) - 5, "end", limitText)),
    least > 0 && label(x(0), PLOT.top - 6, "start", "The axis does not start at zero."),
    series.map((each) => seriesMarks(each, format, x, y)),
  );
}

function plot(timeline, titles, format, limit) {
  const pointsOf = (key) =>
    timeline.filter((sample) => sample[key] !== null).map((sample) => [sample.seconds, sample[key]]);
  const series = Object.entries(titles)
    .map(([key, title]) => ({ key, title, points: pointsOf(key) }))
    .filter(({ points }) => points.length > 1 && points.some(([, value]) => value > 0));
  if (!series.length) return null;
  // Two series that lie far apart would flatten each other's trend, so then each has its own plot.
  const change = Math.max(...series.map((each) => extent(each.points)).map(([low, peak]) => peak - low));
  const [low, peak] = extent(series.flatMap((each) => each.points));
  if (series.length > 1 && change > 0 && change < (peak - low) * VISIBLE_CHANGE) {
    return series.map(({ key, title }) =>
      plot(timeline, { [key]: title }, format, key === "rss" ? limit : null)
    );
  }
  const canvas = html("div.plot", { style: { height: `${PLOT.height}px` } });
  onWidth(canvas, (width) => refill(canvas, drawPlot(width, series, format, limit)));
  const key = (each) =>
    html("span.key", html(`span.stroke.${each.key}`), `${each.title}, last ${format(each.points.at(-1)[1])}`);
  return html("figure", canvas, html("figcaption.legend", series.map(key)));
}

export function timelinePlots({ timeline, memory }) {
  return html(
    "div.panels",
    plot(
      timeline,
      { rss: "Resident memory", all_tensor_bytes: "Tensors on all devices" },
      bytes,
      memory.limit,
    ),
    plot(timeline, { graph_nodes: "Graph nodes" }, count, null),
  );
}
