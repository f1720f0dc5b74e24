// The chart and the table of holders, which share a measure, a search and a zoom.
import { button, html, onWidth, refill, section } from "./dom.js";
import { counted, joined } from "./format.js";
import { HolderTable } from "./holders.js";
import { drawIcicle, icicleLegend } from "./icicle.js";
import { holderAt, measuresOf, openingMeasure, usagePhrases } from "./measures.js";
import { buildTree, nodeToward, rowsBelow } from "./tree.js";

function matches(row, query) {
  const subtotals = ["tensors", "graph_nodes", "types", "native"].flatMap((key) => row.contents?.[key] ?? []);
  const names = subtotals.map((subtotal) => subtotal.name);
  return joined("\n", row.path, row.also_held_by, row.type, row.summary, names).toLowerCase().includes(query);
}

export class Explorer {
  element;
  #report;
  #measure;
  #flagged;
  #table;
  #matching;
  #zoomed;
  #switches;
  #chart = html("div.icicle", { role: "group", "aria-label": "Holders by size" });
  #crumbs = html("nav.crumbs", { "aria-label": "Zoom" });
  #status = html("span.muted", { role: "status" });
  #search = html("input", {
    type: "search",
    id: "search",
    placeholder: "Search names, types, shapes",
    "aria-label": "Search holders",
    input: () => this.#rebuild([]),
  });

  constructor(report) {
    const measures = measuresOf([report.totals]);
    this.#report = report;
    this.#measure = openingMeasure(report, measures);
    this.#flagged = new Set(report.findings.map((finding) => holderAt(report, finding.path)?.path));
    this.#table = new HolderTable(report, measures, this.#flagged);
    this.#switches = new Map(measures.map((measure) => [measure, this.#switch(measure)]));
    const { omitted } = report;
    const leftOut = `This page leaves out ${counted(omitted.rows, "small holder")}, with ${
      joined(", ", usagePhrases(omitted)) || "nothing"
    }. `;
    this.element = section(
      "holders",
      "Holders",
      "what would be freed if each let go",
      {
        keydown: (event) =>
          event.key === "Escape" && event.target !== this.#search && this.#zoom(this.#zoomed.parent),
      },
      html("div.toolbar", html("div.measures", [...this.#switches.values()]), this.#search),
      html("div.place", this.#crumbs, this.#status),
      this.#chart,
      icicleLegend(report),
      this.#table.element,
      omitted.rows > 0 && html("p.muted", leftOut, html("code", "--format json --top 0"), " lists all."),
    );
    this.#rebuild([]);
    onWidth(this.#chart, () => this.#drawChart());
  }

  // A function that opens the holder at `path`, or undefined if the page has none there.
  opener(path) {
    const row = holderAt(this.#report, path);
    const open = () => {
      this.#search.value = "";
      if (!this.#measure.of(row)) {
        this.#measure = [...this.#switches.keys()].find((each) => each.of(row)) ?? this.#measure;
      }
      this.#rebuild([]);
      this.#table.reveal(row);
    };
    return row && open;
  }

  #switch(measure) {
    const choose = () => {
      this.#measure = measure;
      this.#rebuild(this.#zoomed.steps);
    };
    const total = html("strong", measure.format(measure.of(this.#report.totals)));
    return button(
      "measure",
      choose,
      { "data-measure": measure.key, title: measure.hint },
      measure.title,
      total,
    );
  }

  #rebuild(steps) {
    const query = this.#search.value.trim().toLowerCase();
    const { holders, omitted } = this.#report;
    this.#matching = holders.filter((row) => (query ? matches(row, query) : this.#measure.of(row) > 0));
    for (const [measure, element] of this.#switches) {
      element.setAttribute("aria-pressed", measure === this.#measure);
    }
    this.#zoom(nodeToward(buildTree(this.#matching, this.#measure, query ? null : omitted), steps));
  }

  #zoom(node) {
    if (!node) return;
    this.#zoomed = node;
    const rows = node.parent ? [...new Set(rowsBelow(node))] : this.#matching;
    const found = this.#search.value.trim() && `${counted(rows.length, "holder")} found`;
    refill(this.#status, joined(", ", found, this.#measure.phrase(node.value)));
    this.#drawCrumbs();
    this.#drawChart();
    this.#table.show(rows, this.#measure);
  }

  #drawCrumbs() {
    const trail = [];
    for (let node = this.#zoomed; node; node = node.parent) trail.unshift(node);
    const hadFocus = this.#crumbs.contains(document.activeElement);
    const crumb = (node) =>
      button(node.parent && !node.isGroup ? "step" : "words", () => this.#zoom(node), node.step);
    refill(this.#crumbs, trail.map(crumb));
    if (hadFocus) this.#crumbs.lastChild.focus();
  }

  #drawChart() {
    const choose = (node) => {
      if (node.children.length) this.#zoom(node);
      else this.#table.reveal(rowsBelow(node)[0]);
    };
    const total = this.#measure.of(this.#report.totals);
    drawIcicle(this.#chart, {
      node: this.#zoomed,
      measure: this.#measure,
      total,
      flagged: this.#flagged,
      choose,
    });
  }
}
