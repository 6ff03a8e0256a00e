// Builds the page from trees. Text only ever becomes a text node, so nothing that anyone wrote can become markup.

const SVG = "http://www.w3.org/2000/svg";

/** @type {WeakMap<Node, Tree>} */
const drawn = new WeakMap();

/** @type {(content: Content) => (Tree | string)[]} */
const flat = (content) => {
  if (Array.isArray(content)) return content.flatMap(flat);
  if (typeof content === "number") return [String(content)];
  return content ? [content] : [];
};

/**
 * `name` is a tag with its classes, as in `a.card.wide`. An `id` or a `key` lets an element keep its state as others move.
 * @type {(name: string, props?: Props, ...children: Content[]) => Tree}
 */
export const h = (name, props = {}, ...children) => {
  const [tag, ...classes] = name.split(".");
  return { tag, props: classes.length ? { class: classes.join(" "), ...props } : props, children: flat(children) };
};

/** @type {(tree: Tree | string | undefined, at: number) => string} */
const identity = (tree, at) => {
  const key = typeof tree === "object" ? (tree.props.key ?? tree.props.id) : undefined;
  return typeof tree === "object" ? `${tree.tag} ${key === undefined ? at : `=${key}`}` : `text ${at}`;
};

/** @type {(element: Element, tree: Tree) => void} */
const update = (element, tree) => {
  const before = drawn.get(element);
  if (before === tree) return;
  for (const name of Object.keys({ ...before?.props, ...tree.props })) {
    const value = tree.props[name];
    if (value === before?.props[name] || name === "key") continue;
    if (name.startsWith("on") || (name === "value" && tree.tag === "textarea"))
      Reflect.set(element, name, value ?? null);
    else if (value === false || value === null || value === undefined) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  drawn.set(element, tree);
  draw(element, tree.children);
};

/** Changes as little as it can, so that focus, scrolling and what has been typed stay.
 * @type {(parent: Element, content: Content) => void} */
export const draw = (parent, content) => {
  const known = new Map([...parent.childNodes].map((node, at) => [identity(drawn.get(node), at), node]));
  const nodes = flat(content).map((tree, at) => {
    const old = known.get(identity(tree, at));
    known.delete(identity(tree, at));
    if (typeof tree === "string") {
      if (old && old.nodeValue !== tree) old.nodeValue = tree;
      return old ?? document.createTextNode(tree);
    }
    const isPicture = tree.tag === "svg" || parent.namespaceURI === SVG;
    const make = () => (isPicture ? document.createElementNS(SVG, tree.tag) : document.createElement(tree.tag));
    const element = old instanceof Element ? old : make();
    update(element, tree);
    return element;
  });
  for (const gone of known.values()) gone.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
};
