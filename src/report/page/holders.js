// The sortable table of holders, whose rows open to their detail.
import { holderDetail } from "./detail.js";
import { button, gauge, html, pathText, refill } from "./dom.js";
import { count, counted, joined, kindOf } from "./format.js";

const FIRST_ROWS = 12;
const MORE_ROWS = 100;
const NAME_COLUMN = { key: "path", title: "Holder" };

export class HolderTable {
  element = html("div.holders");
  #opened = new Set();
  #toggles = new Map();
  #limit = FIRST_ROWS;
  #isReversed = false;
  #rows = [];
  #sortedBy;
  #measure;
  #report;
  #measures;
  #flagged;

  constructor(report, measures, flagged) {
    this.#report = report;
    this.#measures = measures;
    this.#flagged = flagged;
  }

  show(rows, measure) {
    if (measure !== this.#measure) [this.#sortedBy, this.#isReversed] = [measure, false];
    [this.#rows, this.#measure, this.#limit] = [[...rows], measure, FIRST_ROWS];
    this.#draw();
  }

  reveal(row) {
    this.#opened.add(row);
    this.#limit = Math.max(this.#limit, this.#rows.indexOf(row) + 1);
    this.#draw();
    const toggle = this.#toggles.get(row);
    toggle?.focus({ preventScroll: true });
    toggle?.closest("tbody").scrollIntoView({ block: "nearest" });
  }

  // On a narrow screen, only the chosen measure has a column.
  #classesOf(measure) {
    return measure === this.#measure ? ".figure" : ".figure.wide";
  }

  #header(column) {
    const isName = column === NAME_COLUMN;
    const order = isName === this.#isReversed ? "descending" : "ascending";
    const sort = () => {
      this.#isReversed = column === this.#sortedBy && !this.#isReversed;
      this.#sortedBy = column;
      this.#draw();
      this.element.querySelector("[aria-sort] button").focus();
    };
    const attributes = { scope: "col", "aria-sort": column === this.#sortedBy ? order : undefined };
    return html(`th${isName ? "" : this.#classesOf(column)}`, attributes, button("sort", sort, column.title));
  }

  #body(row) {
    const isOpen = this.#opened.has(row);
    const click = () => {
      if (!document.getSelection().isCollapsed) return;
      if (!this.#opened.delete(row)) this.#opened.add(row);
      body.replaceWith(this.#body(row));
      this.#toggles.get(row).focus({ preventScroll: true });
    };
    const mark = this.#flagged.has(row.path) && html("span.mark", { title: "Named in a finding" }, "!");
    const toggle = button("toggle", undefined, { "aria-expanded": isOpen }, mark, pathText(row.path));
    const [owner, ...others] = row.also_held_by;
    const shared = owner && `also held by ${owner}${others.length ? " and more" : ""}`;
    const figure = (measure) => {
      const amount = measure.of(row);
      const text = amount > 0 && gauge(measure.format(amount), amount, measure.of(this.#report.totals));
      return html(`td${this.#classesOf(measure)}`, text);
    };
    const name = html("td", toggle, html("div.about", joined(" · ", kindOf(row), row.summary, shared)));
    const body = html(
      "tbody",
      html("tr.holder", { click }, name, this.#measures.map(figure)),
      isOpen && html("tr", html("td.opened", { colspan: this.#measures.length + 1 }, holderDetail(row))),
    );
    this.#toggles.set(row, toggle);
    return body;
  }

  #draw() {
    const column = this.#sortedBy;
    const compare = column.of
      ? (a, b) => column.of(b) - column.of(a)
      : (a, b) => a.path.localeCompare(b.path);
    this.#rows.sort((a, b) => compare(a, b) * (this.#isReversed ? -1 : 1));
    const hidden = this.#rows.length - this.#limit;
    const showMore = () => {
      const next = this.#rows[this.#limit];
      this.#limit += MORE_ROWS;
      this.#draw();
      this.#toggles.get(next).focus({ preventScroll: true });
    };
    const headers = [NAME_COLUMN, ...this.#measures].map((each) => this.#header(each));
    const bodies = this.#rows.slice(0, this.#limit).map((row) => this.#body(row));
    const more = `Show ${count(Math.min(hidden, MORE_ROWS))} more of ${counted(this.#rows.length, "holder")}`;
    refill(
      this.element,
      bodies.length > 0 && html("table", html("thead", html("tr", headers)), bodies),
      hidden > 0 && button("more", showMore, more),
    );
  }
}
