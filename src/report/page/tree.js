// The holders as a tree of path steps, sized by one measure.
import { counted } from "./format.js";
import { sumOf } from "./measures.js";

// A holder's parts are drawn only if one has this share of it, because a thousand equal cells show nothing.
export const NOTABLE_SHARE = 0.02;

const startsWith = (steps, first) => first.every((step, index) => step === steps[index]);

function childOf(parent, step, root) {
  if (!parent.byStep.has(step)) {
    const child = {
      step,
      path: parent.path + step,
      steps: [...parent.steps, step],
      parent,
      root,
      value: 0,
      rows: [],
      byStep: new Map(),
    };
    parent.byStep.set(step, child);
  }
  return parent.byStep.get(step);
}

function addBelow(start, steps, value, root) {
  let node = start;
  for (const step of steps) {
    node = childOf(node, step, root);
    node.value += value;
  }
  return node;
}

// A report has only the largest parts. The first few of many equal items would leave the rest looking empty.
function areWorthDrawing(amounts, whole) {
  const [sum, most] = [sumOf(amounts, Number), Math.max(...amounts)];
  const isSample = amounts.length > 1 && sum < whole / 2 && most < 2 * Math.min(...amounts);
  return sum <= whole && most >= whole * NOTABLE_SHARE && !isSample;
}

function addParts(node, row, measure) {
  const isInside = (part) => part.steps.length > row.steps.length && startsWith(part.steps, row.steps);
  const parts = (row.contents?.children ?? []).filter((part) => isInside(part) && measure.of(part) > 0);
  if (!areWorthDrawing(parts.map(measure.of), measure.of(row))) return;
  for (const part of parts) {
    const leaf = addBelow(node, part.steps.slice(row.steps.length), measure.of(part), row.root);
    // Keys that have no spelling, such as tensors, give several parts one path.
    const alike = (leaf.alike ?? 0) + 1;
    Object.assign(leaf, { partOf: row, alike, type: alike > 1 ? counted(alike, "item") : part.type });
  }
}

// Orders the children, and joins each run of steps that neither forks nor names a holder.
function settle(node) {
  node.children = [...node.byStep.values()].map((first) => {
    let child = first;
    let step = first.step;
    while (child.byStep.size === 1 && !child.rows.length && !child.partOf) {
      [child] = child.byStep.values();
      step += child.step;
    }
    return settle(Object.assign(child, { step, parent: node }));
  });
  node.children.sort((a, b) => b.value - a.value);
  return node;
}

// `omitted` is what the holders that the page leaves out hold, or null.
export function buildTree(rows, measure, omitted) {
  const top = { step: "All holders", path: "", steps: [], value: 0, rows: [], byStep: new Map() };
  for (const row of rows.filter((each) => measure.of(each) > 0)) {
    const node = addBelow(top, row.steps, measure.of(row), row.root);
    top.value += measure.of(row);
    node.rows.push(row);
    addParts(node, row, measure);
  }
  if (omitted) top.value += measure.of(omitted);
  return settle(top);
}

// The children of `node`, with those below `least` gathered into one node that can be zoomed into.
export function visibleChildren(node, least) {
  const large = node.children.filter((child, index) => child.value >= least || (!index && node.isGroup));
  const small = node.children.slice(large.length);
  if (small.length < 2) return node.children;
  const step = counted(small.length, "smaller one");
  const value = sumOf(small, (child) => child.value);
  return [...large, {
    step,
    path: node.path,
    steps: node.steps,
    parent: node,
    value,
    rows: [],
    children: small,
    isGroup: true,
  }];
}

export function rowsBelow(node) {
  return [...node.rows, ...(node.partOf ? [node.partOf] : []), ...node.children.flatMap(rowsBelow)];
}

// The deepest node on the way along `steps` that has children.
export function nodeToward(node, steps) {
  const next = node.children.find((child) => child.children.length && startsWith(steps, child.steps));
  return next ? nodeToward(next, steps) : node;
}
