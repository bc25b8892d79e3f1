// DOM construction. Strings become text nodes; no module parses HTML.

/** `h("a.link", { href, onclick }, ...children)`. Falsy children and attributes are left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value || value === 0) element.setAttribute(name, value === true ? "" : value);
  }
  return setChildren(element, rest);
}

export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

const renderedItems = new WeakMap();

/** Re-renders only the changed `items`, preserving focus, selection and open panels. */
export function reconcileChildren(container, items, renderItem) {
  const previousEntries = renderedItems.get(container) ?? new Map();
  const nextEntries = new Map();
  for (const item of items) {
    const state = JSON.stringify(item);
    const previous = previousEntries.get(item.id);
    nextEntries.set(
      item.id,
      previous?.state === state ? previous : { state, element: renderItem(item) },
    );
  }
  const focused = [...previousEntries].find(([, previous]) =>
    previous.element.contains(document.activeElement),
  );
  const elements = [...nextEntries.values()].map(({ element }) => element);
  for (const child of [...container.children]) if (!elements.includes(child)) child.remove();
  elements.forEach((element, index) => {
    const current = container.children[index] ?? null;
    if (current !== element) container.insertBefore(element, current);
  });
  renderedItems.set(container, nextEntries);
  if (focused && !focused[1].element.isConnected) {
    const focusTarget = nextEntries.get(focused[0])?.element ?? container;
    focusTarget.tabIndex = -1;
    focusTarget.focus({ preventScroll: true });
  }
}

export function renderExternalLink(url, ...children) {
  return h("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, children);
}
