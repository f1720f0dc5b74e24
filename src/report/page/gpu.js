// Where each GPU's memory goes, and the allocator's segments, coloured by holder.
import { button, gauge, html, pathText, section } from "./dom.js";
import { bytes, joined, percent } from "./format.js";
import { sumOf } from "./measures.js";

// As many as page/gpu.css has colours. The other holders share one.
const HOLDER_COLOURS = 7;
// A segment is as wide as the square root of its size, so that one of 2 MiB still shows beside one of 8 GiB.
const NARROWEST_SEGMENT_PERCENT = 4;

function gpuPartLine([key, size], gpu) {
  const whole = gpu.total_bytes ?? sumOf(Object.values(gpu.parts), Number);
  return html(
    "div.part",
    html("span.title", gpu.drawing.titles[key]),
    html("span.figure", bytes(size)),
    html("span.figure.muted", gpu.total_bytes !== null && percent(size, whole)),
    gauge("", size, whole),
  );
}

// What the pieces of a segment are grouped by: their holder, or else their part.
function pieceGroups({ segments, paths, titles }) {
  const groups = new Map();
  for (const [size, part, holder] of segments.flatMap((segment) => segment.pieces)) {
    const key = holder === null ? `part ${part}` : holder;
    const title = holder === null ? titles[part] ?? "many small blocks" : paths[holder];
    const group = groups.get(key) ?? { title, size: 0, isHolder: holder !== null, colour: `piece-${part}` };
    groups.set(key, { ...group, size: group.size + size });
  }
  const holders = [...groups.values()].filter((group) => group.isHolder).sort((a, b) => b.size - a.size);
  holders.forEach((group, index) => (group.colour = `piece-${Math.min(index, HOLDER_COLOURS)}`));
  return groups;
}

function segmentLegend(groups, explorer) {
  const all = [...groups.values()].sort((a, b) => b.size - a.size);
  const isRest = (group) => group.colour === `piece-${HOLDER_COLOURS}`;
  const rest = all.filter(isRest);
  const shown = all.filter((group) => !isRest(group));
  if (rest.length) {
    shown.push({
      ...rest[0],
      isHolder: false,
      title: "other holders",
      size: sumOf(rest, (group) => group.size),
    });
  }
  const name = ({ isHolder, title }) => {
    const open = isHolder && explorer.opener(title);
    return open ? button("link", open, pathText(title)) : isHolder ? pathText(title) : title;
  };
  const entry = (group) =>
    html("li", html(`span.swatch.${group.colour}`), name(group), html("span.muted", bytes(group.size)));
  return html("ul.piece-legend", shown.map(entry));
}

function segmentMap(gpu, explorer) {
  const { segments, titles } = gpu.drawing;
  if (!segments.length) return null;
  const groups = pieceGroups(gpu.drawing);
  const piece = ([size, part, holder]) => {
    const group = groups.get(holder === null ? `part ${part}` : holder);
    const title = joined(": ", bytes(size), group.title, holder !== null && titles[part]);
    return html(`span.${group.colour}`, { title, style: { flexGrow: size } });
  };
  const row = (segment) => {
    const width = Math.max(NARROWEST_SEGMENT_PERCENT, 100 * Math.sqrt(segment.bytes / segments[0].bytes));
    return html(
      "div.segment",
      { style: { width: `${width}%` } },
      html("span.muted", bytes(segment.bytes)),
      html("div.pieces", segment.pieces.map(piece)),
    );
  };
  const count = gpu.allocator.segments;
  return html(
    "details",
    { open: "" },
    html(
      "summary",
      count > segments.length ? `The ${segments.length} largest of ${count} segments` : "Segments",
    ),
    html("p.muted", "torch can give a segment back to the driver only when all of it is unused."),
    segmentLegend(groups, explorer),
    html("div.segments", segments.map(row)),
  );
}

function gpuDetail(gpu, explorer) {
  const { allocator } = gpu;
  const facts = joined(
    " · ",
    gpu.total_bytes !== null && bytes(gpu.total_bytes),
    gpu.process_bytes !== null && `nvidia-smi shows ${bytes(gpu.process_bytes)} for this process`,
    allocator && `torch has reserved ${bytes(allocator.reserved)}`,
    allocator && `allocated ${bytes(allocator.allocated)} (at its peak, ${bytes(allocator.peak_allocated)})`,
  );
  const parts = Object.entries(gpu.parts)
    .filter(([, size]) => size > 0)
    .sort(([a, aSize], [b, bSize]) => (a === "free") - (b === "free") || bSize - aSize);
  return [
    html("h3", gpu.device),
    html("p.muted", facts),
    gpu.allocator_unread && html("p", gpu.allocator_unread),
    html("div.resident", parts.map((part) => gpuPartLine(part, gpu))),
    segmentMap(gpu, explorer),
  ];
}

export function gpuSection({ process, memory: { gpus, pinned, gpu_failure: failure } }, explorer) {
  return (gpus.length > 0 || pinned || failure) &&
    section(
      "gpus",
      "GPU memory",
      "",
      gpus.map((gpu) => gpuDetail(gpu, explorer)),
      failure && html("p.muted", process.trigger),
      pinned &&
        html(
          "p",
          `Pinned host memory: ${bytes(pinned.reserved)}, of which ${bytes(pinned.allocated)} is in use.`,
        ),
    );
}
