// The one way in for markup. It is parsed where nothing runs or loads, and then built again from
// a short list of tags and attributes. So even a value's own HTML can neither run nor fetch.

const words = (text) => new Set(text.trim().split(/\s+/));
const TAGS = words(`
  div span p b i em strong small sub sup code pre br hr ul ol li dl dt dd h1 h2 h3 h4 img button
  table caption thead tbody tfoot tr th td details summary g path polygon polyline ellipse text`);
const UNSEEN = words("script style title template iframe object noscript");
const ATTRIBUTES = words(`
  class style title open alt colspan rowspan data-node d points x y cx cy rx ry fill fill-opacity
  stroke stroke-opacity stroke-width stroke-dasharray text-anchor font-family font-size
  font-weight font-style`);
const FETCHES = /url\(|image-set|\\/i;

function isAllowed({ name, value }) {
  if (name === "src") return value.startsWith("data:image/");
  return ATTRIBUTES.has(name) && (name === "title" || !FETCHES.test(value));
}

/** Harmless copies of a parsed node: itself, or the content of a tag that is not on the list. */
export function rebuilt(node) {
  if (node.nodeType === Node.TEXT_NODE) return [document.createTextNode(node.data)];
  if (node.nodeType !== Node.ELEMENT_NODE || UNSEEN.has(node.localName)) return [];
  const children = [...node.childNodes].flatMap(rebuilt);
  if (!TAGS.has(node.localName)) return children;
  const copy = document.createElementNS(node.namespaceURI, node.localName);
  for (const each of node.attributes) if (isAllowed(each)) copy.setAttribute(each.name, each.value);
  if (copy.matches("tr[data-node]")) copy.setAttribute("tabindex", "0");
  for (const child of children) copy.append(child);
  return [copy];
}

/** Show the HTML, changing only what differs, so that folds, focus and scroll bars stay put. */
export function showHtml(container, html) {
  patch(container, rebuilt(new DOMParser().parseFromString(html, "text/html").body));
}

function patch(parent, wanted) {
  const present = [...parent.childNodes];
  for (const extra of present.slice(wanted.length)) extra.remove();
  wanted.forEach((node, index) => {
    const old = present[index];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (old.nodeType === Node.ELEMENT_NODE) patchElement(old, node);
    else if (old.data !== node.data) old.data = node.data;
  });
}

function patchElement(old, node) {
  for (const name of new Set([...old.getAttributeNames(), ...node.getAttributeNames()])) {
    const value = node.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  patch(old, [...node.childNodes]);
}
