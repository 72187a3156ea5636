// Shows the frames that Python draws, and reports sliders, drags and clicks. No geometry here.

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function addSlider(bar, name, options, change) {
  const label = add(bar, "label");
  add(label, "span", { textContent: name });
  const range = add(label, "input", { type: "range", max: options.length - 1, name });
  const shown = add(label, "b");
  range.oninput = () => change({ [name]: options[range.valueAsNumber] });
  return (inputs) => {
    range.value = options.indexOf(inputs[name]);
    shown.textContent = inputs[name];
  };
}

// A frame replaces the element under the pointer, so the stage around it holds the capture.
function followPointer(stage, model, change) {
  let move = null;
  stage.onpointerdown = (down) => {
    const svg = down.target.closest("svg");
    const { drag, index } = down.target.dataset;
    if (!svg || !(drag || svg.dataset.click)) return;
    const toPlane = svg.getScreenCTM().inverse();
    const place = (event) => new DOMPoint(event.clientX, event.clientY).matrixTransform(toPlane);
    const from = place(down), before = model.get("inputs")[drag];
    move = (event) => {
      const { x, y } = place(event);
      if (!drag) return change({ [svg.dataset.click]: [[x, y]] });
      const [oldX, oldY] = before[index];
      change({ [drag]: before.with(index, [oldX + x - from.x, oldY + y - from.y]) });
    };
    stage.setPointerCapture(down.pointerId);
    down.preventDefault();
    if (!drag) move(down);
  };
  stage.onpointermove = (event) => move?.(event);
  stage.onlostpointercapture = () => (move = null);
}

// Asks for the next step only once the last has arrived, so a busy kernel builds up no queue.
function addPlay(bar, model, change) {
  const button = add(bar, "button", { textContent: "Play" });
  let timer = null, waiting = false;
  const stop = () => {
    clearInterval(timer);
    [timer, button.textContent] = [null, "Play"];
  };
  const tick = () => {
    if (waiting) return;
    waiting = true;
    model.send({});
  };
  model.on("change:inputs", () => (waiting = false));
  button.onclick = () => {
    if (timer) return stop();
    [timer, waiting, button.textContent] = [setInterval(tick, 50), false, "Pause"];
  };
  add(bar, "button", { textContent: "Reset" }).onclick = () => {
    stop();
    change(model.get("controls").start);
  };
  return stop;
}

function render({ model, el }) {
  const { sliders, play } = model.get("controls");
  const root = add(el, "div", { className: "cfa" });
  const bar = add(root, "div", { className: "controls" });
  const stage = add(root, "div", { className: "stage" });
  const change = (changes) => {
    model.set("inputs", { ...model.get("inputs"), ...changes });
    model.save_changes();
  };
  const shows = sliders.map(([name, options]) => addSlider(bar, name, options, change));
  const showInputs = () => shows.forEach((show) => show(model.get("inputs")));
  const showFrame = () => (stage.innerHTML = model.get("frame"));
  model.on("change:inputs", showInputs);
  model.on("change:frame", showFrame);
  followPointer(stage, model, change);
  showInputs();
  showFrame();
  return play ? addPlay(bar, model, change) : undefined;
}

// Without a kernel, a stand-in for the model answers with the nearest recorded frame.
export function replay(el, { controls, frames, parts }) {
  const recorded = (name) => [...new Set(frames.map(([inputs]) => inputs[name]))];
  const sliders = controls.sliders.filter(([name]) => recorded(name).length > 1);
  if (controls.play) sliders.push(["step", recorded("step")]);
  const state = { controls: { ...controls, sliders } }, listeners = [];
  const away = ({ click }, wanted) =>
    click ? Math.hypot(click[0][0] - wanted.click[0][0], click[0][1] - wanted.click[0][1]) : 0;
  const show = (wanted) => {
    const [[inputs, indices]] = frames
      .filter(([inputs]) => sliders.every(([name]) => inputs[name] === wanted[name]))
      .sort(([a], [b]) => away(a, wanted) - away(b, wanted));
    Object.assign(state, { inputs, frame: indices.map((index) => parts[index]).join("") });
    listeners.forEach((listener) => listener());
  };
  const nextStep = () => {
    const steps = recorded("step");
    show({ ...state.inputs, step: steps[steps.indexOf(state.inputs.step) + 1] ?? steps.at(-1) });
  };
  show(controls.start);
  const model = {
    get: (name) => state[name],
    set: (_, inputs) => show(inputs),
    on: (_, listener) => listeners.push(listener),
    send: nextStep,
    save_changes() {},
  };
  render({ model, el });
}

export default { render };
