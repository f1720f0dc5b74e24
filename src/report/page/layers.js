// Tensor memory by role and by layer: a tree whose rows open, each with a bar that is split by role.
import { button, html, pathText, refill, section, table } from "./dom.js";
import { bytes, count, joined, percent } from "./format.js";
import { sumOf } from "./measures.js";

const TENSOR_ROLES = {
  parameters: "Weights",
  buffers: "Buffers",
  gradients: "Gradients",
  optimizer: "Optimizer state",
  activations: "Activations",
  other: "Other tensors",
};
// A row starts open if it has this share of all the layers' bytes.
const OPEN_LAYER_SHARE = 0.25;
const MOST_SUBLAYERS = 100;
const ACTIVATION_ROWS = 8;

function bytesByRole(row) {
  const sums = Object.keys(TENSOR_ROLES).map((role) => [role, sumOf(Object.values(row[role] ?? {}), Number)]);
  return Object.fromEntries(sums);
}

function allRoles(split) {
  return sumOf(Object.values(split), Number);
}

function roleBar(split, whole) {
  const piece = ([role, amount]) =>
    amount > 0 && html(`span.role-${role}`, {
      style: { width: `${(100 * amount) / whole}%` },
      title: `${TENSOR_ROLES[role]}: ${bytes(amount)}`,
    });
  return html("span.roles", Object.entries(split).map(piece));
}

function deviceSplit([device, split]) {
  const whole = allRoles(split);
  const key = ([role, amount]) =>
    amount > 0 &&
    html("span.key", html(`span.swatch.role-${role}`), `${TENSOR_ROLES[role]} ${bytes(amount)}`);
  return html(
    "div.device",
    html("p", html("strong", device), ` ${bytes(whole)}`),
    roleBar(split, whole),
    html("p.legend", Object.entries(split).map(key)),
  );
}

// Each row has its submodules' bytes too, and comes after its parent.
function layerTree(rows) {
  const nodes = new Map();
  const models = [];
  for (const row of rows) {
    const node = { row, split: bytesByRole(row), children: [] };
    nodes.set(row.row, node);
    (nodes.get(row.parent)?.children ?? models).push(node);
  }
  return models;
}

class LayerTable {
  element = html("div.layers");
  #trees;
  #isFolded = true;
  #toggled = new Set();
  #roles;
  #whole;

  constructor(tree) {
    this.#trees = { folded: layerTree(tree.folded), each: layerTree(tree.layers) };
    const models = this.#trees.folded;
    this.#whole = sumOf(models, (model) => allRoles(model.split));
    this.#roles = Object.keys(TENSOR_ROLES).filter((role) => models.some((model) => model.split[role] > 0));
    this.#draw();
  }

  #isOpen(node) {
    return node.children.length > 0 &&
      (allRoles(node.split) >= OPEN_LAYER_SHARE * this.#whole) !== this.#toggled.has(node);
  }

  #name(node, depth) {
    const { row } = node;
    const toggle = () => {
      if (!this.#toggled.delete(node)) this.#toggled.add(node);
      this.#draw(node);
    };
    const attributes = { title: row.path, "data-path": row.path };
    node.name = node.children.length
      ? button("toggle", toggle, { ...attributes, "aria-expanded": this.#isOpen(node) }, pathText(row.step))
      : html("span.leaf", attributes, pathText(row.step));
    const type = row.count > 1 ? `${count(row.count)} × ${row.type}` : row.type;
    const about = html("span.muted", joined(" · ", type, row.note));
    return html("div.layer", { style: { paddingLeft: `${depth}em` } }, node.name, about);
  }

  #lines(nodes, depth) {
    const lines = nodes.slice(0, MOST_SUBLAYERS).flatMap((node) => [
      [
        this.#name(node, depth),
        roleBar(node.split, this.#whole),
        bytes(allRoles(node.split)),
        ...this.#roles.map((role) => (node.split[role] ? bytes(node.split[role]) : "")),
      ],
      ...(this.#isOpen(node) ? this.#lines(node.children, depth + 1) : []),
    ]);
    const rest = nodes.slice(MOST_SUBLAYERS);
    const more = html(
      "span.muted",
      { style: { paddingLeft: `${depth + 1}em` } },
      `${count(rest.length)} more`,
    );
    return rest.length ? [...lines, [more, "", bytes(sumOf(rest, (node) => allRoles(node.split)))]] : lines;
  }

  #draw(focused) {
    const choice = (isFolded, title) => {
      const choose = () => {
        this.#isFolded = isFolded;
        this.#draw();
        this.element.querySelector("[aria-pressed=true]").focus();
      };
      return button("measure", choose, { "aria-pressed": isFolded === this.#isFolded }, title);
    };
    const columns = ["Module", "", ">Total", ...this.#roles.map((role) => `>${TENSOR_ROLES[role]}`)];
    refill(
      this.element,
      html("div.measures", choice(true, "Like layers together"), choice(false, "Each layer")),
      table(columns, this.#lines(this.#isFolded ? this.#trees.folded : this.#trees.each, 0)),
    );
    focused?.name.focus();
  }
}

function activationTable({ largest_activations: groups, devices }) {
  const line = (group) => [
    group.what,
    html("code", `${count(group.count)} × ${group.tensor}`),
    pathText(group.path),
    bytes(group.bytes),
    percent(group.bytes, devices[group.device].activations),
  ];
  const columns = ["Largest activations", "Tensors", "Saved in", ">Size", ">Share"];
  return groups.length > 0 && table(columns, groups.slice(0, ACTIVATION_ROWS).map(line));
}

function graphTable({ graphs, graph_count: total }) {
  const line = (graph) => [pathText(graph.path), count(graph.nodes), bytes(graph.bytes)];
  return total > 1 &&
    table([`Holders of ${count(total)} live graphs`, ">Nodes", ">Activations"], graphs.map(line));
}

function savingTable({ savings }) {
  const line = (saving) => [saving.advice, bytes(saving.bytes)];
  return savings.length > 0 && table(["To use less", ">Saves about"], savings.map(line));
}

export function layersSection({ model_memory: memory, layer_tree: tree }) {
  return tree?.folded.length > 0 &&
    section(
      "layers",
      "Layers",
      "each module with its submodules",
      Object.entries(memory.devices).map(deviceSplit),
      new LayerTable(tree).element,
      activationTable(memory),
      graphTable(memory),
      savingTable(memory),
    );
}

export function peakNotice({ peak }) {
  return peak && html(`p.peak${peak.found ? "" : ".missed"}`, peak.message);
}
