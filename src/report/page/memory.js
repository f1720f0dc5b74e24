// Memory as the system sees it: its resident parts, and the process tree.
import { subtotalTable } from "./detail.js";
import { gauge, html, section, table } from "./dom.js";
import { bytes, joined, percent } from "./format.js";
import { sumOf } from "./measures.js";
import { commandOf } from "./summary.js";

const DEEPEST_INDENT = 8;

function partLine([key, size], { rss, parts, part_details: details }) {
  const { title, groups } = details[key];
  const cells = [
    html("span.title", title),
    html("span.figure", bytes(size)),
    html("span.figure.muted", rss !== null && percent(size, rss)),
    gauge("", size, rss ?? sumOf(Object.values(parts), Number)),
  ];
  if (!groups.length) return html("div.part", cells);
  return html("details", html("summary.part", cells), subtotalTable("Made of", groups));
}

export function residentSection({ memory }) {
  const remark = joined(
    ", ",
    memory.rss === null ? "as allocated: this source does not tell what was resident" : bytes(memory.rss),
    memory.swap > 0 && `and ${bytes(memory.swap)} in swap`,
    memory.allocator && `under ${memory.allocator}`,
    memory.limit > 0 && `limit ${bytes(memory.limit)}`,
    memory.limit > 0 && memory.limit_used !== null &&
      `of which all processes use ${percent(memory.limit_used, memory.limit)}`,
  );
  const parts = Object.entries(memory.parts)
    .filter(([, size]) => size > 0)
    .sort(([, a], [, b]) => b - a);
  return parts.length > 0 &&
    section(
      "memory",
      memory.rss === null ? "Memory" : "Resident memory",
      remark,
      html(
        "div.resident",
        parts.map((part) => partLine(part, memory)),
      ),
    );
}

export function processTreeSection({ children, process, memory }) {
  if (!children.length) return null;
  const depths = new Map([[process.pid, 0]]);
  const line = (child) => {
    const depth = Math.min(DEEPEST_INDENT, (depths.get(child.parent) ?? 0) + 1);
    depths.set(child.pid, depth);
    const name = html("code", { style: { paddingLeft: `${depth - 1}em` } }, `└ ${child.name}`);
    return [name, String(child.pid), [child.rss, child.uss, child.pss, child.copied_bytes].map(bytes)].flat();
  };
  const own = [html("code", commandOf(process)), String(process.pid ?? "?"), bytes(memory.rss), "", "", ""];
  return section(
    "processes",
    "Processes",
    memory.job_bytes !== null && `the whole job really uses ${bytes(memory.job_bytes)}`,
    table(["Process", ">pid", ">RSS", ">USS", ">PSS", ">Copied from parent"], [own, ...children.map(line)]),
    html(
      "p.muted",
      "RSS counts a shared page in every process, USS leaves it out, and PSS splits it among them.",
    ),
  );
}
