// What changed between the looks.
import { button, gauge, html, pathText, section, table } from "./dom.js";
import { bytes, count, counted, duration, joined, signed } from "./format.js";
import { allBytes, measuresOf } from "./measures.js";
import { timelinePlots } from "./timeline.js";

const GROWTH_ROWS = 12;
const NOISE_BYTES = 64 * 1024;
const PART_NOISE_BYTES = 1024 * 1024;
const LOOKS_FOR_TREND = 3;

function growthTable(rows, looks, explorer) {
  const measures = measuresOf(rows);
  const most = Math.max(...rows.map((row) => Math.abs(allBytes(row))));
  const line = (row) => {
    const open = explorer.opener(row.path);
    const rate = row.per_second.tensor_bytes + row.per_second.host_bytes;
    const trend = looks >= LOOKS_FOR_TREND && allBytes(row) > 0 && (row.is_steady ? "steady" : "not steady");
    const items = row.length && `${signed(count, row.length)} items`;
    const changes = measures.filter((each) => each.of(row)).map((each) => signed(each.phrase, each.of(row)));
    return [
      [
        open ? button("link", open, pathText(row.path)) : pathText(row.path),
        html("div.about", joined(" · ", row.type, items, changes)),
      ],
      gauge(signed(bytes, allBytes(row)), allBytes(row), most),
      [rate && `${bytes(rate)}/s`, trend && html(row.is_steady ? "div.steady" : "div.about", trend)],
    ];
  };
  return table(["Holder", ">Change", ">Rate"], rows.map(line));
}

function growthDetails({ growth, growth_summary: summary, memory }, explorer) {
  const rows = growth
    .filter((row) => row.is_steady || row.graph_nodes || Math.abs(allBytes(row)) >= NOISE_BYTES)
    .sort((a, b) => b.is_steady - a.is_steady);
  const shown = rows.slice(0, GROWTH_ROWS);
  const parts = Object.entries(summary.parts)
    .filter(([, change]) => Math.abs(change) >= PART_NOISE_BYTES)
    .map(([key, change]) => `${signed(bytes, change)} ${memory.part_details[key]?.title ?? key}`);
  return [
    shown.length
      ? growthTable(shown, summary.looks, explorer)
      : html("p", `No holder changed by ${bytes(NOISE_BYTES)} or more.`),
    rows.length > shown.length &&
    html("p.muted", `${counted(rows.length - shown.length, "more holder")} changed too.`),
    parts.length > 0 && html("p.muted", `Resident memory by part: ${parts.join(", ")}.`),
  ];
}

export function growthSection(report, explorer) {
  const { growth_summary: summary } = report;
  if (!summary) {
    return report.timeline.length > 1 && section("growth", "Over time", "", timelinePlots(report));
  }
  const remark = joined(
    ", ",
    `${counted(summary.looks, "look")} in ${duration(summary.seconds)}`,
    summary.rss !== null && `resident memory ${signed(bytes, summary.rss)}`,
  );
  return section(
    "growth",
    "Growth",
    remark,
    growthDetails(report, explorer),
    timelinePlots(report),
  );
}
