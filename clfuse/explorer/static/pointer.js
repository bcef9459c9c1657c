// Shows matplotlib's picture, and reads the pointer and the keys over it.
const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const STEPS = { ".": 1, PageDown: 1, ",": -1, PageUp: -1, Home: -Infinity, End: Infinity };
const SIZES = [8, 12, 18, 28, 38, 56]; // Of a zoomed cell. Numbers fit from 28 on.
const DRAG_PIXELS = 4;
const WHEEL_MILLISECONDS = 90; // A touchpad sends dozens of events for one stroke.

function element(tag, name, parent) {
  const made = document.createElement(tag);
  made.className = `clfuse-${name}`;
  parent.append(made);
  return made;
}

const clamp = (value, high) => Math.max(Math.min(value, high), 0);
const middleOf = ({ cells }) => (cells[0] + cells.at(-1) + 1) / 2;

function nameOf(map, row, column) {
  const [rows, columns] = map.shape;
  const width = columns / map.channels;
  let flat = (map.firstRow + row) * columns + (column % width) * map.channels + Math.floor(column / width);
  const size = map.tensorShape.reduce((a, b) => a * b, 1);
  if (row < 0 || column < 0 || row >= rows || column >= columns || flat >= size) {
    return `row ${row}, column ${column}: outside ${map.name}`;
  }
  const index = [];
  for (const length of [...map.tensorShape].reverse()) {
    index.unshift(flat % length);
    flat = Math.floor(flat / length);
  }
  return `${map.name}[${index.join(", ")}]`;
}

// The picture on screen, and the cells in it.
function showPicture(model, frame) {
  const image = element("img", "image", frame);
  const cursor = element("div", "cursor", frame);
  const tip = element("div", "tip", frame);
  image.draggable = false;
  let pointer = null;
  const picture = { image, maps: [] }; // These may lag behind the model's.

  // Where a map's cells start in the frame, and how wide each is.
  picture.placeOf = (map) => {
    const box = frame.getBoundingClientRect();
    const scale = Math.min(box.width / image.naturalWidth, box.height / image.naturalHeight);
    const x = (box.width - image.naturalWidth * scale) / 2 + map.x * scale;
    const y = (box.height - image.naturalHeight * scale) / 2 + map.y * scale;
    return { box, x, y, size: map.cell * scale };
  };

  picture.cellAt = ({ clientX, clientY }) => {
    for (const map of picture.maps) {
      const { box, x, y, size } = picture.placeOf(map);
      const across = Math.floor((clientX - box.left - x) / size);
      const down = Math.floor((clientY - box.top - y) / size);
      const [i, j] = [map.rows.placeOf[down], map.columns.placeOf[across]];
      if (i != null && j != null) {
        const note = map.notes[map.noteOf[i * map.columns.cells.length + j]];
        const [row, column] = [map.rows.cells[i], map.columns.cells[j]];
        return { map, row, column, note, size, x: x + across * size, y: y + down * size };
      }
    }
    return null;
  };

  function hover() {
    const found = pointer && picture.cellAt(pointer);
    frame.classList.toggle("clfuse-over", Boolean(found));
    if (!found) return;
    const { map, row, column, note, size, x, y } = found;
    const name = nameOf(map, row, column);
    tip.textContent = note ? `${name}\n${note}` : name;
    cursor.style.cssText = `left: ${x}px; top: ${y}px; width: ${size}px; height: ${size}px`;
    const left = clamp(x, frame.clientWidth - tip.offsetWidth - 2);
    const above = y - tip.offsetHeight - 8;
    tip.style.cssText = `left: ${left}px; top: ${above < 0 ? y + size + 20 : above}px`;
  }

  // Not a blob, which goes to another process and back.
  const show = () => (image.src = `data:image/png;base64,${model.get("png")}`);

  image.addEventListener("load", () => {
    picture.maps = image.maps = model.get("maps");
    image.alt = model.get("alt");
    hover();
  });
  for (const type of ["pointermove", "pointerleave"]) {
    frame.addEventListener(type, (event) => {
      pointer = type === "pointermove" ? event : null;
      hover();
    });
  }
  model.on("change:png", show);
  show();
  return picture;
}

// Python draws the zoomed picture too. This only says which cells, and how large.
function offerZoom(model, frame, picture) {
  const buttons = element("div", "zooms", frame);
  const isZoomed = () => model.get("zoom").length > 0;
  let fitting = 0; // The size of a cell before the zoom.
  let lastTurn = -Infinity;

  function set(zoom) {
    model.set("zoom", zoom);
    model.save_changes();
  }

  // The middle of what is on screen. The model's may lie past an edge.
  function shown() {
    const [map] = picture.maps;
    return [map.name, middleOf(map.rows), middleOf(map.columns)];
  }

  // With `at`, that cell stays about where it is.
  function zoomBy(direction, at) {
    const target = model.get("target");
    const map = at?.map ?? picture.maps.find(({ name }) => name === target[0]);
    if (!map) return;
    if (!isZoomed()) fitting = map.size;
    const old = isZoomed() ? model.get("zoom")[3] : map.size;
    const size = direction > 0
      ? SIZES.find((each) => each > 1.15 * old) ?? SIZES.at(-1)
      : SIZES.findLast((each) => each < old && each > 1.15 * fitting);
    if (!size) return set([]);
    if (!at) return set([...(isZoomed() ? model.get("zoom").slice(0, 3) : target), size]);
    const pixels = (at.size * size) / map.size;
    const row = at.row + 0.5 + (frame.clientHeight / 2 - at.y - at.size / 2) / pixels;
    const column = at.column + 0.5 + (frame.clientWidth / 2 - at.x - at.size / 2) / pixels;
    return set([map.name, row, column, size]);
  }

  function pan([name, row, column], down, across) {
    set([name, row + Math.round(down), column + Math.round(across), model.get("zoom")[3]]);
  }

  const actions = [
    ["+", "zoom-in", "Zoom in (+, or the wheel after a click)", () => zoomBy(1)],
    ["−", "zoom-out", "Zoom out (−)", () => zoomBy(-1)],
    ["all", "zoom-off", "Show all the tensors again (0)", () => set([])],
  ];
  const [, ...waysBack] = actions.map(([label, name, title, action]) => {
    const button = element("button", name, buttons);
    Object.assign(button, { textContent: label, title });
    button.addEventListener("click", (event) => {
      event.stopPropagation();
      action();
    });
    return button;
  });
  function update() {
    frame.classList.toggle("clfuse-zoomed", isZoomed());
    buttons.hidden = !model.get("maps").length;
    for (const button of waysBack) button.setAttribute("aria-disabled", !isZoomed());
  }
  model.on("change:zoom", update);
  model.on("change:maps", update);
  update();

  frame.addEventListener("wheel", (event) => {
    // Until it is clicked, the wheel scrolls the notebook past the picture.
    const isMeant = event.ctrlKey || frame.contains(document.activeElement);
    if (!isMeant || !event.deltaY || !picture.maps.length) return;
    event.preventDefault();
    if (event.timeStamp - lastTurn < WHEEL_MILLISECONDS) return;
    lastTurn = event.timeStamp;
    zoomBy(-event.deltaY, picture.cellAt(event));
  }, { passive: false });

  let start = null;
  frame.addEventListener("pointerdown", (event) => {
    frame.classList.remove("clfuse-dragged");
    const canDrag = isZoomed() && picture.maps.length && !buttons.contains(event.target);
    start = canDrag ? { event, from: shown(), size: picture.placeOf(picture.maps[0]).size } : null;
  });
  frame.addEventListener("pointermove", (event) => {
    if (!start || !event.buttons) return;
    const [down, across] = [start.event.clientY - event.clientY, start.event.clientX - event.clientX];
    if (Math.hypot(down, across) < DRAG_PIXELS && !frame.matches(".clfuse-dragged")) return;
    frame.classList.add("clfuse-dragged");
    frame.setPointerCapture(event.pointerId);
    pan(start.from, down / start.size, across / start.size);
  });

  // Whether the key was one of the zoom's.
  return ({ key, shiftKey }) => {
    if (key === "+" || key === "=") zoomBy(1);
    else if (key === "-") zoomBy(-1);
    else if (isZoomed() && (key === "0" || key === "Escape")) set([]);
    else if (isZoomed() && shiftKey && ARROWS[key] && picture.maps.length) {
      const { rows, columns } = picture.maps[0];
      const [down, across] = [rows, columns].map(({ cells }) => Math.ceil(cells.length / 4));
      pan(shown(), ARROWS[key][0] * down, ARROWS[key][1] * across);
    } else return false;
    return true;
  };
}

// Whether the key was one that moves the selection or the step.
function moveBy(model, { key }) {
  if (ARROWS[key]) {
    const items = model.get("items");
    model.set("item", model.get("item").map((n, axis) => clamp(n + ARROWS[key][axis], items[axis] - 1)));
  } else if (STEPS[key] && model.get("steps")) {
    model.set("step", clamp(model.get("step") + STEPS[key], model.get("steps") - 1));
  } else return false;
  model.save_changes();
  return true;
}

// Python draws the picture to fit, so that its text is neither stretched nor shrunk.
function reportRoom(model, frame) {
  let waiting;
  const observer = new ResizeObserver(() => {
    clearTimeout(waiting);
    waiting = setTimeout(() => {
      if (!frame.clientWidth || !frame.clientHeight) return;
      model.set("room", [frame.clientWidth, frame.clientHeight, devicePixelRatio]);
      model.save_changes();
    }, 100);
  });
  observer.observe(frame);
  return () => {
    observer.disconnect();
    clearTimeout(waiting);
  };
}

function render({ model, el }) {
  const frame = element("div", "frame", el);
  frame.tabIndex = 0;
  frame.dataset.lmSuppressShortcuts = "true"; // Or JupyterLab takes the keys.
  const picture = showPicture(model, frame);
  const zoomKey = offerZoom(model, frame, picture);
  frame.addEventListener("click", (event) => {
    frame.focus({ preventScroll: true });
    const found = !frame.matches(".clfuse-dragged") && picture.cellAt(event);
    frame.classList.remove("clfuse-dragged");
    if (found) model.send([found.map.name, found.row, found.column]);
  });
  frame.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (!zoomKey(event) && !moveBy(model, event)) return;
    event.preventDefault();
    event.stopPropagation();
  });
  return reportRoom(model, frame);
}

export default { render };
