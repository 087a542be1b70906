// A minimal virtual DOM. Elements are patched in place, so focus and input survive a render.
// Text only becomes a text node or an attribute value: nothing here parses HTML.

const LIVE_PROPERTIES = new Set(["value", "checked"]);
/** @type {WeakMap<Node, VNode>} */
const renderedNodes = new WeakMap();

/** @param {unknown} value @returns {value is VNode} */
const isVNode = (value) => value instanceof Object && "tag" in value;

/**
 * Creates a virtual node, as in `h("p.muted", "Hello")` or `h("a", { href }, ...children)`.
 * @type {(selector: string, ...rest: (Props | View)[]) => VNode}
 */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const hasProps = rest[0]?.constructor === Object && !isVNode(rest[0]);
  const { key, ...props } = /** @type {Props} */ (hasProps ? rest.shift() : {});
  props.class = [...classes, props.class].filter(Boolean).join(" ") || null;
  const children = /** @type {View[]} */ (rest);
  return { tag, identity: `${selector} ${key ?? ""}`, props, children };
}

/** @type {(element: HTMLElement, name: string, value: unknown, previous: unknown) => void} */
function setProp(element, name, value, previous) {
  if (name.startsWith("on")) Reflect.set(element, name, value ?? null);
  else if (value === previous || LIVE_PROPERTIES.has(name) || name === "savedValue") return;
  else if (name.startsWith("--")) element.style.setProperty(name, String(value ?? ""));
  else if (value == null || (value === false && !name.startsWith("aria-")))
    element.removeAttribute(name);
  else element.setAttribute(name, String(value));
}

/** @type {(vnode: VNode, reused?: Node) => HTMLElement} */
function patchElement(vnode, reused) {
  const element = reused instanceof HTMLElement ? reused : document.createElement(vnode.tag);
  const { props, children } = vnode;
  const previous = renderedNodes.get(element)?.props ?? {};
  for (const name in { ...previous, ...props }) setProp(element, name, props[name], previous[name]);
  patchChildren(element, children);
  // After the children, because a select only accepts the value of an existing option.
  for (const name of LIVE_PROPERTIES) {
    if (name in props && Reflect.get(element, name) !== props[name])
      Reflect.set(element, name, props[name]);
  }
  // Unlike `value`, `savedValue` never overwrites text that is being edited.
  if ("savedValue" in props && element !== document.activeElement)
    Reflect.set(element, "value", props.savedValue);
  renderedNodes.set(element, vnode);
  return element;
}

/**
 * Updates the children of `parent` to match `view`. `null` and `false` render nothing.
 * @type {(parent: Element, view: View) => void}
 */
export function patchChildren(parent, view) {
  const reusable = Map.groupBy(parent.childNodes, (node) => renderedNodes.get(node)?.identity);
  const children = /** @type {unknown[]} */ ([view]).flat(Infinity);
  const nodes = children
    .filter((child) => child != null && child !== false)
    .map((child) => {
      if (isVNode(child)) return patchElement(child, reusable.get(child.identity)?.shift());
      const text = reusable.get(undefined)?.shift() ?? new Text();
      if (text.nodeValue !== String(child)) text.nodeValue = String(child);
      return text;
    });
  for (const node of [...reusable.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}
