// The measures of a row: tensor bytes on each device, graph nodes and host bytes.
import { bytes, count, counted } from "./format.js";

export const ROOTS = {
  frame: "local variable",
  module: "module global",
  interpreter: "interpreter",
  native: "C or C++ code",
  garbage: "garbage cycle",
};

export function sumOf(items, amountOf) {
  return items.reduce((sum, item) => sum + amountOf(item), 0);
}

export function tensorBytes(row) {
  return sumOf(Object.values(row.tensor_bytes), Number);
}

export function allBytes(row) {
  return tensorBytes(row) + row.host_bytes;
}

const GRAPH_MEASURE = {
  key: "graph",
  title: "Graph nodes",
  of: (row) => row.graph_nodes ?? 0,
  format: count,
  phrase: (amount) => counted(amount, "graph node"),
};

const HOST_MEASURE = {
  key: "host",
  title: "Host bytes",
  hint: "Python objects, arrays, tensor and graph bookkeeping, and native blocks found by a scan",
  of: (row) => row.host_bytes ?? 0,
  format: bytes,
  phrase: (amount) => `${bytes(amount)} of host memory`,
};

function deviceMeasure(device) {
  return {
    key: device,
    title: `Tensors on ${device}`,
    of: (row) => row.tensor_bytes[device] ?? 0,
    format: bytes,
    phrase: (amount) => `${bytes(amount)} of tensors on ${device}`,
  };
}

// The measures of which any of `rows` has some. Host bytes are always one.
export function measuresOf(rows) {
  const devices = new Set(rows.flatMap((row) => Object.keys(row.tensor_bytes)));
  const hasGraph = rows.some(GRAPH_MEASURE.of);
  return [...[...devices].sort().map(deviceMeasure), ...(hasGraph ? [GRAPH_MEASURE] : []), HOST_MEASURE];
}

export function usagePhrases(row) {
  return measuresOf([row])
    .filter((measure) => measure.of(row))
    .map((measure) => measure.phrase(measure.of(row)));
}

export function largest(items, amountOf) {
  return items.reduce((best, item) => (amountOf(item) > amountOf(best) ? item : best), items[0]);
}

// Several rows can have one path; this is the one that matters most.
export function holderAt(report, path) {
  const own = report.holders.filter((row) => row.path === path);
  const rows = own.length ? own : report.holders.filter((row) => row.also_held_by.includes(path));
  return largest(rows, allBytes);
}

// The measure by which the first finding shows best, or else the device with the most tensor bytes.
export function openingMeasure(report, measures) {
  const [finding] = report.findings;
  const row = (finding && holderAt(report, finding.path)) ?? report.totals;
  const isMostlyGraph = row.graph_nodes > 0 && tensorBytes(row) < row.host_bytes;
  if (finding?.kind.startsWith("graph") && isMostlyGraph) return GRAPH_MEASURE;
  const hasTensors = row === report.totals && tensorBytes(row) > 0;
  const candidates = measures.filter(
    (each) => each !== GRAPH_MEASURE && !(hasTensors && each === HOST_MEASURE),
  );
  return largest(candidates, (measure) => measure.of(row));
}
