// The processes of one job, side by side.
import { button, gauge, html, pathText, section, table } from "./dom.js";
import { bytes, count, counted, joined } from "./format.js";
import { allBytes, tensorBytes } from "./measures.js";
import { messageOf } from "./summary.js";

const COMPARED_HOLDERS = 5;
const COMPARED_RANKS = 8;

function rankName({ process }) {
  return process.rank === null ? `pid ${process.pid}` : `rank ${process.rank}`;
}

function gauges(amounts, format) {
  const most = Math.max(...amounts);
  return amounts.map((amount) => gauge(format(amount), amount, most));
}

function totalsTable({ ranks, outlier }, choosers) {
  const columns = [
    gauges(
      ranks.map((rank) => rank.memory.rss),
      bytes,
    ),
    gauges(
      ranks.map((rank) => tensorBytes(rank.totals)),
      bytes,
    ),
    gauges(
      ranks.map((rank) => rank.totals.graph_nodes),
      count,
    ),
  ];
  const spansHosts = new Set(ranks.map((rank) => rank.process.host)).size > 1;
  const line = ({ process, findings }, index) => {
    const notes = joined(
      " · ",
      spansHosts && process.host,
      process.signal_name,
      process.missing_bytes !== 0 && "partial",
      findings.length && counted(findings.length, "finding"),
    );
    const name = [
      choosers[index],
      index === outlier?.index && html("span.steady", " differs"),
      html("div.about", notes),
    ];
    return [name, ...columns.map((column) => column[index])];
  };
  return table(["Process", ">Resident", ">Tensors", ">Graph nodes"], ranks.map(line));
}

function bytesByPath(report) {
  const sizes = new Map();
  for (const row of report.holders) sizes.set(row.path, (sizes.get(row.path) ?? 0) + allBytes(row));
  return sizes;
}

// The holders whose sizes differ most between the ranks. The outlier is always among the columns.
function comparisonTable({ ranks, outlier }) {
  const shown = ranks.filter((_, index) => index < COMPARED_RANKS || index === outlier?.index);
  const sizes = shown.map(bytesByPath);
  const lines = [...new Set(sizes.flatMap((each) => [...each.keys()]))].map((path) => {
    const amounts = sizes.map((each) => each.get(path) ?? 0);
    const spread = Math.max(...amounts) - Math.min(...amounts);
    return { path, amounts, spread: path === outlier?.path ? Infinity : spread + Math.max(...amounts) / 10 };
  });
  const line = ({ path, amounts }) => [
    pathText(path),
    ...gauges(amounts, (amount) => (amount ? bytes(amount) : "–")),
  ];
  const differing = lines.sort((a, b) => b.spread - a.spread).slice(0, COMPARED_HOLDERS);
  return table(["Holder", ...shown.map((rank) => `>${rankName(rank)}`)], differing.map(line));
}

// Calls `show(report)` for the process to read first, and then for each one that the reader chooses.
export function ranksSection(job, show) {
  const choose = (chosen) => {
    for (const [index, chooser] of choosers.entries()) chooser.setAttribute("aria-pressed", index === chosen);
    show(job.ranks[chosen]);
  };
  const choosers = job.ranks.map((rank, index) => button("rank", () => choose(index), rankName(rank)));
  const alike = job.missing.length
    ? "Part of the job is missing from this report. Of the rest, no process stands out."
    : "No process stands out from the others.";
  const message = job.outlier ? messageOf(job.outlier) : alike;
  const missing = job.missing.map(({ host, pid, reason }) => {
    const who = [pid && `process ${pid}`, host && `node ${host}`].filter(Boolean).join(" on ");
    return html("p", `Missing: ${who && `${who}: `}${reason}`);
  });
  return {
    element: section(
      "ranks",
      "Ranks",
      "choose one to see its report below",
      html(`article.card${job.outlier ? ".finding" : ""}`, html("p.message", message), ...missing),
      html("div.panels", totalsTable(job, choosers), comparisonTable(job)),
    ),
    start: () =>
      choose(
        job.outlier?.index ??
          Math.max(
            0,
            job.ranks.findIndex((rank) => rank.findings.length),
          ),
      ),
  };
}
