// Shows matplotlib's picture, and reads the pointer and the arrow keys over it.
const STEPS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

function element(tag, name, parent) {
  const made = document.createElement(tag);
  made.className = `clfuse-${name}`;
  parent.append(made);
  return made;
}

function nameOf(map, row, column) {
  const [rows, columns] = map.shape;
  if (row < 0 || column < 0 || row >= rows || column >= columns) {
    return `row ${row}, column ${column}: outside ${map.name}`;
  }
  let flat = (map.firstRow + row) * columns + column;
  const index = [];
  for (const size of [...map.tensorShape].reverse()) {
    index.unshift(flat % size);
    flat = Math.floor(flat / size);
  }
  return `${map.name}[${index.join(", ")}]`;
}

function render({ model, el }) {
  const frame = element("div", "frame", el);
  const image = element("img", "image", frame);
  const cursor = element("div", "cursor", frame);
  const tip = element("div", "tip", frame);
  frame.tabIndex = 0;
  frame.dataset.lmSuppressShortcuts = "true"; // Or JupyterLab takes the arrow keys.
  let maps = []; // Those of the picture on screen, which may lag behind the model's.
  let pointer = null;

  // The cell under a point of the page, with its place in the frame.
  function cellAt({ clientX, clientY }) {
    const box = frame.getBoundingClientRect();
    const scale = Math.min(box.width / image.naturalWidth, box.height / image.naturalHeight);
    const left = (box.width - image.naturalWidth * scale) / 2;
    const top = (box.height - image.naturalHeight * scale) / 2;
    for (const map of maps) {
      const size = map.cell * scale;
      const [x, y] = [left + map.x * scale, top + map.y * scale];
      const across = Math.floor((clientX - box.left - x) / size);
      const down = Math.floor((clientY - box.top - y) / size);
      const [row, column] = [map.rows.placeOf[down], map.columns.placeOf[across]];
      if (row != null && column != null) {
        return { map, row, column, size, x: x + across * size, y: y + down * size };
      }
    }
    return null;
  }

  function hover() {
    const found = pointer && cellAt(pointer);
    frame.classList.toggle("clfuse-over", Boolean(found));
    if (!found) return;
    const { map, row, column, size, x, y } = found;
    const note = map.notes[map.noteOf[row * map.columns.cells.length + column]];
    const name = nameOf(map, map.rows.cells[row], map.columns.cells[column]);
    tip.textContent = note ? `${name}\n${note}` : name;
    cursor.style.cssText = `left: ${x}px; top: ${y}px; width: ${size}px; height: ${size}px`;
    const left = Math.max(Math.min(x, frame.clientWidth - tip.offsetWidth - 2), 0);
    const above = y - tip.offsetHeight - 8;
    tip.style.cssText = `left: ${left}px; top: ${above < 0 ? y + size + 20 : above}px`;
  }

  function select(item) {
    const items = model.get("items");
    model.set("item", item.map((n, axis) => Math.max(Math.min(n, items[axis] - 1), 0)));
    model.save_changes();
  }

  function show() {
    const old = image.src;
    image.src = URL.createObjectURL(new Blob([model.get("png")], { type: "image/png" }));
    image.alt = model.get("alt");
    if (old) URL.revokeObjectURL(old);
  }

  image.addEventListener("load", () => {
    maps = model.get("maps");
    hover();
  });
  frame.addEventListener("pointermove", (event) => {
    pointer = event;
    hover();
  });
  frame.addEventListener("pointerleave", () => {
    pointer = null;
    hover();
  });
  frame.addEventListener("click", (event) => {
    frame.focus({ preventScroll: true });
    const found = cellAt(event);
    if (!found) return;
    const [row, column] = model.get("item");
    const { rows, columns } = found.map;
    select([rows.items?.[found.row] ?? row, columns.items?.[found.column] ?? column]);
  });
  frame.addEventListener("keydown", (event) => {
    const step = STEPS[event.key];
    if (!step) return;
    event.preventDefault();
    event.stopPropagation();
    select(model.get("item").map((n, axis) => n + step[axis]));
  });
  model.on("change:png", show);
  show();

  // Python draws the picture to fit, so that its text is neither stretched nor shrunk.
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
    URL.revokeObjectURL(image.src);
  };
}

export default { render };
