// Who holds what: each column is a step further along the paths, and a cell is as tall as its share.
import { button, html, refill } from "./dom.js";
import { joined, kindOf, percent } from "./format.js";
import { ROOTS } from "./measures.js";
import { visibleChildren } from "./tree.js";

const MOST_HEIGHT = 340;
const LEAST_HEIGHT = 96;
const WIDEST_COLUMN = 250;
const COLUMN_WIDTH = 170;
const MOST_COLUMNS = 4;
const ONE_LINE = 13;
const TWO_LINES = 44;
const THREE_LINES = 62;

function layOut(node, depth, top, scale, columns) {
  let next = top;
  return visibleChildren(node, ONE_LINE / scale).flatMap((child) => {
    const cell = { node: child, depth, top: next, height: child.value * scale };
    const opens = depth + 1 < columns && !child.isGroup && cell.height >= ONE_LINE;
    const below = opens ? layOut(child, depth + 1, next, scale, columns) : [];
    next += cell.height;
    return [{ ...cell, isLast: !below.length }, ...below];
  });
}

// A chart of a few large cells needs less height to label them all.
function fittedCells(node, columns) {
  const cellsAt = (height) => (node.value > 0 ? layOut(node, 0, 0, height / node.value, columns) : []);
  const labelled = cellsAt(MOST_HEIGHT).filter((cell) => cell.height >= ONE_LINE);
  const smallest = Math.min(MOST_HEIGHT, ...labelled.map((cell) => cell.height));
  const height = Math.min(
    MOST_HEIGHT,
    Math.max(LEAST_HEIGHT, Math.ceil((MOST_HEIGHT * TWO_LINES) / smallest) + 1),
  );
  return { height, cells: cellsAt(height) };
}

function describeNode(node) {
  const [row] = node.rows;
  return row ? joined(" · ", kindOf(row), row.summary) : (node.type ?? "");
}

function cellElement(cell, columnWidth, view) {
  const { node, depth, top, height } = cell;
  const isFlagged = view.flagged.has(node.path) && node.rows.length > 0;
  const tone = isFlagged ? "flagged" : Object.hasOwn(ROOTS, node.root) ? node.root : "group";
  const amount = `${view.measure.format(node.value)} · ${percent(node.value, view.total)}`;
  const label = joined(", ", node.isGroup ? node.step : node.path, amount, describeNode(node));
  const style = {
    top: `${top}px`,
    height: `${height}px`,
    left: `${depth * columnWidth}px`,
    width: cell.isLast ? `calc(100% - ${depth * columnWidth}px)` : `${columnWidth}px`,
  };
  const lines = height >= ONE_LINE && [
    html("span.name", isFlagged && html("span.mark", "!"), node.step),
    html("span.amount", amount),
    html("span.about", describeNode(node)),
  ];
  const attributes = { style, title: label, "aria-label": label, tabindex: -1 };
  const classes = `cell.${tone}.${height >= TWO_LINES ? "tall" : "flat"}${
    height >= THREE_LINES ? ".roomy" : ""
  }`;
  return button(classes, () => view.choose(node), attributes, lines);
}

// The cell that an arrow key leads to. Cells are in depth-first order.
function neighbour(cells, index, key) {
  const { depth } = cells[index];
  const before = (test) => cells.findLastIndex((cell, at) => at < index && test(cell));
  if (key === "ArrowUp") return before((cell) => cell.depth === depth);
  if (key === "ArrowLeft") return before((cell) => cell.depth < depth);
  if (key === "ArrowDown") return cells.findIndex((cell, at) => at > index && cell.depth === depth);
  return key === "ArrowRight" && !cells[index].isLast ? index + 1 : -1;
}

// `view` has the zoomed `node`, the `measure` and its `total`, the `flagged` paths, and `choose(node)`.
export function drawIcicle(chart, view) {
  const room = Math.max(2, Math.min(MOST_COLUMNS, Math.floor(chart.clientWidth / COLUMN_WIDTH)));
  const { height, cells } = fittedCells(view.node, room);
  const columns = Math.max(0, ...cells.map((cell) => cell.depth)) + 1;
  const columnWidth = Math.min(WIDEST_COLUMN, chart.clientWidth / columns);
  const elements = cells.map((cell) => cellElement(cell, columnWidth, view));
  const hadFocus = chart.contains(document.activeElement);
  const keydown = (event) => {
    if (!event.key.startsWith("Arrow")) return;
    event.preventDefault();
    elements[neighbour(cells, elements.indexOf(event.target), event.key)]?.focus();
  };
  chart.style.height = `${height}px`;
  refill(
    chart,
    cells.length ? html("div", { keydown }, elements) : html("p.empty", "Nothing here by this measure."),
  );
  if (elements.length) elements[0].tabIndex = 0;
  if (hadFocus) elements[0]?.focus({ preventScroll: true });
}

export function icicleLegend(report) {
  const roots = new Set(report.holders.map((row) => row.root));
  const key = (tone, text) => html("span.key", html(`span.swatch.${tone}`), text);
  return html(
    "p.legend",
    Object.entries(ROOTS).map(([root, text]) => roots.has(root) && key(root, text)),
    report.findings.some((finding) => finding.path) && key("flagged", "named in a finding"),
    html("span.keys", "Click to zoom in, Esc to zoom out. Arrow keys move."),
  );
}
