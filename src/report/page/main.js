// Reads the embedded report, and puts the page together.
import { holderDetail } from "./detail.js";
import { button, html, pathText, refill, section } from "./dom.js";
import { Explorer } from "./explorer.js";
import { gpuSection } from "./gpu.js";
import { growthSection } from "./growth.js";
import { layersSection, peakNotice } from "./layers.js";
import { processTreeSection, residentSection } from "./memory.js";
import { ranksSection } from "./ranks.js";
import { commandOf, findingsSection, processHeader, stacksSection, warningsSection } from "./summary.js";

function reportSections(report) {
  const { inspection } = report;
  if (inspection) {
    const title = html("p.message", pathText(inspection.path));
    return [section("inspection", "Holder", "", title, holderDetail(inspection)), layersSection(report)];
  }
  const explorer = new Explorer(report);
  const gpus = gpuSection(report, explorer);
  return [
    findingsSection(report, explorer),
    growthSection(report, explorer),
    report.memory.gpu_failure && gpus,
    explorer.element,
    layersSection(report),
    residentSection(report),
    !report.memory.gpu_failure && gpus,
    processTreeSection(report),
    stacksSection(report),
  ];
}

// Buttons and not links: in a notebook's frame, a link to "#memory" would load the notebook itself.
function listSections() {
  const entry = (target) =>
    button("link", () => target.scrollIntoView(), target.querySelector("h2").textContent);
  refill(document.getElementById("contents"), [...document.querySelectorAll("section")].map(entry));
}

function showReport(report) {
  document.title = `${commandOf(report.process)} - heapscope`;
  refill(
    document.getElementById("process"),
    processHeader(report),
    peakNotice(report),
    reportSections(report),
    warningsSection(report),
  );
  listSections();
}

function setUpTheme() {
  const toggle = document.getElementById("theme");
  const apply = (isDark) => {
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    toggle.textContent = isDark ? "Light" : "Dark";
  };
  const system = matchMedia("(prefers-color-scheme: dark)");
  system.addEventListener("change", () => apply(system.matches));
  toggle.addEventListener("click", () => apply(document.documentElement.dataset.theme !== "dark"));
  apply(system.matches);
}

function focusSearchOnSlash(event) {
  const search = document.getElementById("search");
  if (event.key !== "/" || !search || event.target === search) return;
  event.preventDefault();
  search.focus();
}

setUpTheme();
document.addEventListener("keydown", focusSearchOnSlash);
const subject = JSON.parse(document.getElementById("report").textContent);
if (subject.ranks?.length > 1 || subject.missing?.length) {
  const ranks = ranksSection(subject, showReport);
  refill(document.getElementById("job"), ranks.element);
  ranks.start();
} else {
  showReport(subject.ranks?.[0] ?? subject);
}
