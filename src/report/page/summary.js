// The top of a report: the process, what happened to it, and the findings.
import { button, html, pathText, section } from "./dom.js";
import { bytes, duration, joined, kindOf } from "./format.js";
import { holderAt, usagePhrases } from "./measures.js";

export function commandOf(process) {
  return process.command.replace(/(^| )\/\S*\/(?=\S)/g, "$1") || "Python process";
}

export function processHeader({ process, memory }) {
  const facts = joined(
    " · ",
    process.rank !== null && `rank ${process.rank}`,
    process.pid !== null && `pid ${process.pid}`,
    process.host && `on ${process.host}`,
    `CPython ${process.python}`,
    process.torch && `torch ${process.torch}`,
    memory.rss !== null && `${bytes(memory.rss)} resident`,
    process.pause_seconds !== null && `paused ${duration(process.pause_seconds)}`,
    process.captured_at &&
      new Date(process.captured_at * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }),
  );
  const signal = process.signal && (process.signal_name ?? `signal ${process.signal}`);
  const ending = joined(
    " ",
    memory.gpu_failure?.summary ?? process.trigger,
    signal && !process.trigger?.includes(signal) && `The process was ended by ${signal}.`,
  );
  const missing = process.missing_bytes === null ? "some" : bytes(process.missing_bytes);
  const partial =
    `Partial report: ${missing} of the process's memory is missing. Figures may be too low, and holders may be absent or misnamed.`;
  return [
    process.missing_bytes !== 0 && html("p.banner", partial),
    html("h1", { title: process.command }, commandOf(process)),
    html("p.muted.facts", facts),
    ending && html("p.banner", ending),
  ];
}

export function messageOf({ message, path }) {
  const start = path ? message.indexOf(path) : -1;
  return start < 0 ? message : [message.slice(0, start), pathText(path), message.slice(start + path.length)];
}

// The findings of one card share their variable and their fix.
function findingCard(findings, report, explorer) {
  const [finding] = findings;
  const row = holderAt(report, finding.path);
  const place = joined(", ", finding.function, finding.location);
  const line = (term, ...content) => html("div", html("dt", term), html("dd", content));
  return html(
    "article.card.finding",
    findings.map((each) => html("p.message", html("span.mark", "!"), messageOf(each))),
    html(
      "dl",
      finding.fix && line("Fix", finding.fix),
      place && line("Where", html("code", place)),
      row &&
        line(
          "Holds",
          joined(" · ", kindOf(row), usagePhrases(row)),
          " ",
          button("link", explorer.opener(finding.path), "Look inside"),
        ),
    ),
  );
}

function nextLook({ process }) {
  const next = process.source === "attach"
    ? `heapscope attach ${process.pid} --for 30s`
    : "heapscope diff OLD NEW";
  return html("p.muted", "One look cannot tell what grows. This can: ", html("code", next));
}

function conclusionCard(report, explorer) {
  const { conclusion } = report;
  return conclusion.message && html(
    `article.card${conclusion.is_clear ? ".healthy" : ""}`,
    html("p.message", messageOf(conclusion)),
    conclusion.path && html("p", button("link", explorer.opener(conclusion.path), "Look inside")),
    conclusion.needs_more_looks && nextLook(report),
  );
}

function excusedList({ excused }) {
  const item = ({ kind, path, reason }) => html("li", pathText(path), ` (${kind}) ${reason}`);
  return excused.length > 0 &&
    html("details", html("summary", "What a rule saw and let pass"), html("ul", excused.map(item)));
}

export function findingsSection(report, explorer) {
  const groups = new Map();
  for (const finding of report.findings) {
    const key = `${finding.path}\n${finding.fix}`;
    groups.set(key, [...(groups.get(key) ?? []), finding]);
  }
  const cards = [...groups.values()].map((findings) => findingCard(findings, report, explorer));
  return section("findings", "Findings", "", cards, conclusionCard(report, explorer), excusedList(report));
}

export function warningsSection({ warnings }) {
  return (
    warnings.length > 0 &&
    section(
      "warnings",
      "Warnings",
      "",
      html(
        "ul",
        warnings.map((text) => html("li", text)),
      ),
    )
  );
}

export function stacksSection({ threads, process }) {
  const isPostMortem = process.signal || process.trigger || process.source === "core";
  const shown = threads.filter((thread) => thread.frames.length || thread.exception);
  const frameLine = (frame) =>
    html("li", html("code", frame.function), " ", html("span.muted", joined(":", frame.file, frame.line)));
  const stack = (thread, index) =>
    html(
      "details",
      { open: thread.exception || (isPostMortem && !index) ? "" : undefined },
      html("summary", joined(" ", "Thread", thread.id, thread.name && `(${thread.name})`)),
      html("ol.frames", thread.frames.map(frameLine)),
      thread.exception && html("p.banner", thread.exception),
    );
  return shown.length > 0 && section("stacks", "Stacks", "most recent call last", shown.map(stack));
}
