// Builds elements. Strings become text nodes, so nothing from a report is ever read as markup.

function filled(element, classes, content) {
  element.classList.add(...classes);
  for (const item of content.flat(Infinity)) {
    if (item instanceof Node || typeof item === "string") element.append(item);
    else if (item) setAttributes(element, item);
  }
  return element;
}

// A function is a listener. Styles go through the CSS object model, which the page's policy allows.
function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== undefined) element.setAttribute(name, value);
  }
}

// html("td.figure", { title: "..." }, "text", child). Content that is null, false or 0 is left out.
export function html(selector, ...content) {
  const [tag, ...classes] = selector.split(".").filter(Boolean);
  return filled(document.createElement(tag), classes, content);
}

export function svg(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, content);
}

export function refill(element, ...content) {
  element.replaceChildren();
  return filled(element, [], content);
}

export function button(classes, click, ...content) {
  return html(`button.${classes}`, { type: "button", click }, content);
}

export function section(id, title, remark, ...content) {
  const heading = html("div.heading", html("h2", title), remark && html("span.muted", remark));
  return html("section", { id }, heading, content);
}

// `columns` are titles; a leading ">" aligns a column of figures. Each row is a list of cell contents.
export function table(columns, rows) {
  const kind = (index) => (columns[index].startsWith(">") ? ".figure" : "");
  const head = columns.map((title, index) =>
    html(`th${kind(index)}`, { scope: "col" }, title.replace(/^>/, ""))
  );
  const cells = (row) => row.map((cell, index) => html(`td${kind(index)}`, cell));
  const body = rows.map((row) => html("tr", cells(row)));
  return html("div.scroll", html("table", html("thead", html("tr", head)), html("tbody", body)));
}

// A figure, over a bar as long as its share.
export function gauge(text, part, whole) {
  const width = `${whole > 0 ? Math.min(100, (100 * Math.abs(part)) / whole) : 0}%`;
  return html("span.gauge", text, html("span.track", html("span.fill", { style: { width } })));
}

// A path that breaks between its steps rather than inside them.
export function pathText(path) {
  return html(
    "code.path",
    path.split(/(?=[.[])/).map((piece) => [html("wbr"), piece]),
  );
}

// Calls `draw` before the element is first painted, and whenever its width changes.
export function onWidth(element, draw) {
  let width = 0;
  new ResizeObserver(() => {
    if (!element.clientWidth || element.clientWidth === width) return;
    width = element.clientWidth;
    draw(width);
  }).observe(element);
}
