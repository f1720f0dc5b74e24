// What is inside one holder, and the paths that keep it alive.
import { gauge, html, pathText, table } from "./dom.js";
import { bytes, count, counted, joined, kindOf } from "./format.js";
import { allBytes, ROOTS, usagePhrases } from "./measures.js";
import { NOTABLE_SHARE } from "./tree.js";

const FEWEST_PARTS = 3;

function panel(title, content) {
  return html("div.panel", html("h3", title), content);
}

export function subtotalTable(noun, subtotals) {
  const most = Math.max(...subtotals.map((subtotal) => subtotal.bytes));
  const row = (subtotal) => [
    html("code", subtotal.name),
    count(subtotal.count),
    gauge(bytes(subtotal.bytes), subtotal.bytes, most),
  ];
  return table([noun, ">Count", ">Bytes"], subtotals.map(row));
}

function partTable(row) {
  const isNotable = (part, index) => index < FEWEST_PARTS || allBytes(part) >= allBytes(row) * NOTABLE_SHARE;
  const name = (part) => (part.path.startsWith(row.path) && part.path.slice(row.path.length)) || part.path;
  const line = (part) => [
    pathText(name(part)),
    part.type,
    gauge(bytes(allBytes(part)), allBytes(part), allBytes(row)),
  ];
  return table(["Part", "Type", ">Bytes"], row.contents.children.filter(isNotable).map(line));
}

function chainElement(chain) {
  const link = ({ step, type }) => html("li", html("code", step), type && html("small", type));
  const start = Object.hasOwn(ROOTS, chain.root) && html(`li.start.${chain.root}`, ROOTS[chain.root]);
  return html("ol.chain", start, chain.steps.map(link));
}

// The chains run from their roots on the left, and meet at the memory on the right.
function keptByPicture(row) {
  const chains = row.contents?.kept_by.length ? row.contents.kept_by : [
    { root: row.root, steps: row.steps.map((step) => ({ step })) },
    ...row.also_held_by.map((step) => ({ steps: [{ step }] })),
  ];
  const usage = [row.tensors > 0 && counted(row.tensors, "tensor"), ...usagePhrases(row)];
  if (row.native_bytes > 0) usage.push(`of which ${bytes(row.native_bytes)} native, by scan`);
  return html(
    "div.kept",
    html("div.chains", chains.map(chainElement)),
    html(
      "div.target",
      html("strong", kindOf(row)),
      usage.map((phrase) => phrase && html("span", phrase)),
    ),
  );
}

export function holderDetail(row) {
  const { contents } = row;
  const subtotals = (key, title, noun) =>
    contents?.[key].length > 0 && panel(title, subtotalTable(noun, contents[key]));
  const owners = joined(", ", row.also_held_by, row.has_more_owners && "and more");
  return html(
    "div.detail",
    panel(joined(" · ", "Kept alive by", joined(", ", row.function, row.location)), keptByPicture(row)),
    owners && html("p", "All of it is freed only when these let go too: ", html("code", owners)),
    html(
      "div.panels",
      subtotals("tensors", "Tensors", "Type and shape"),
      subtotals("graph_nodes", "Graph nodes", "Kind"),
      subtotals("saved_in_words", "Saved for backward", "Tensor"),
      subtotals("types", "Python objects", "Type"),
      subtotals("native", "Native blocks, found by a scan", "Type"),
      contents?.children.length > 0 && panel("Largest parts", partTable(row)),
    ),
    !contents &&
      html("p.muted", "Only the largest holders carry their contents here. heapscope show gives any."),
  );
}
