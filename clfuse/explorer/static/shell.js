// What holds for the explorer as a whole: it keeps its keys and its focus, it says when its kernel
// is gone, and it can fill the screen. The view itself is the button for that.
const CONTROLS = "button, select, input, textarea, [tabindex='0']";
const DEAD = ".jupyter-widgets-disconnected, .clfuse-shut-down";

const isUsable = (control) => control.offsetParent && !control.disabled && !control.closest("[inert]");
const isSave = (event) => (event.ctrlKey || event.metaKey) && event.key === "s";

function keepKeys(root, signal) {
  // Jupyter takes any key for a command, unless this attribute lies on the way to the target.
  const claim = (event) => root.toggleAttribute("data-lm-suppress-shortcuts", !isSave(event));
  window.addEventListener("keydown", claim, { capture: true, signal });
  // The notebook also has listeners of its own, one of which swallows Enter.
  root.addEventListener("keydown", (event) => isSave(event) || event.stopPropagation(), { signal });
}

// The control that takes the focus from one that was hidden or disabled.
function neighbour(lost, root) {
  for (let group = lost.parentElement; root.contains(group); group = group.parentElement) {
    const others = [...group.querySelectorAll(CONTROLS)].filter(isUsable);
    const isBefore = (other) => other.compareDocumentPosition(lost) & Node.DOCUMENT_POSITION_FOLLOWING;
    if (others.length) return others.findLast(isBefore) ?? others[0];
  }
  return root;
}

// With the focus outside, the next key would be a command again.
function keepFocus(root, signal) {
  root.tabIndex = -1;
  root.addEventListener("click", ({ target }) => {
    // A slider takes no focus from the mouse.
    const handle = target.closest(".widget-slider")?.querySelector("[tabindex='0']");
    if (handle && !target.isContentEditable) handle.focus({ preventScroll: true });
    else if (!root.contains(document.activeElement)) root.focus({ preventScroll: true });
  }, { signal });
  const observer = new MutationObserver((changes) => {
    const focused = document.activeElement;
    // Asking whether it is usable forces a layout.
    const isAffected = changes.some(({ target }) => target.contains(focused));
    if (focused !== root && isAffected && !isUsable(focused)) {
      neighbour(focused, root).focus({ preventScroll: true });
    }
  });
  observer.observe(root, { subtree: true, attributeFilter: ["class", "disabled"] });
  signal.addEventListener("abort", () => observer.disconnect());
}

// ipywidgets marks a restart with a class, and a shutdown not at all.
function watchKernel(root, kernel, signal) {
  const shutDown = () => root.classList.add("clfuse-shut-down");
  const observer = new MutationObserver(() => {
    const isDead = root.matches(DEAD);
    if (isDead && root.contains(document.activeElement)) root.focus({ preventScroll: true });
    root.querySelector(".clfuse-screen").inert = isDead;
  });
  observer.observe(root, { attributeFilter: ["class"] });
  kernel?.disposed?.connect(shutDown);
  signal.addEventListener("abort", () => {
    observer.disconnect();
    kernel?.disposed?.disconnect(shutDown);
  });
}

function offerFullScreen(root, button, signal) {
  const isFull = () => document.fullscreenElement === root;
  const label = () => (button.textContent = isFull() ? "Leave (Esc)" : "Full screen");
  button.hidden = !document.fullscreenEnabled;
  button.addEventListener("click", () => (isFull() ? document.exitFullscreen() : root.requestFullscreen()));
  root.addEventListener("keydown", ({ key }) => {
    if (key === "Escape" && isFull()) document.exitFullscreen();
  }, { signal });
  root.addEventListener("fullscreenchange", label, { signal });
  label();
}

// Run All stops at the last cell before that has an output, which is then below the window.
function showIfLast(root) {
  const cell = root.closest(".jp-Cell.jp-mod-active");
  const cells = cell?.closest(".jp-Notebook")?.querySelectorAll(".jp-Cell");
  if (cells && cell === cells[cells.length - 1]) root.scrollIntoView({ block: "nearest" });
}

function render({ model, el }) {
  const button = document.createElement("button");
  button.className = "jupyter-button clfuse-fill";
  button.title = "Let the map and its controls fill the screen";
  el.append(button);
  const ending = new AbortController();
  // A view is made before it is put on the page, which is when it first has a size.
  const observer = new ResizeObserver(() => {
    const root = el.closest(".clfuse-explorer");
    if (!root) return;
    observer.disconnect();
    keepKeys(root, ending.signal);
    keepFocus(root, ending.signal);
    watchKernel(root, model.widget_manager?.kernel, ending.signal);
    offerFullScreen(root, button, ending.signal);
    showIfLast(root);
  });
  observer.observe(el);
  return () => {
    observer.disconnect();
    ending.abort();
  };
}

export default { render };
