import { drawCloud, Viewer, ZOOM_IN, ZOOM_OUT } from "./viewer.js";

const getElement = id => document.getElementById(id);
const createElement = (tag, properties, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};
const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const formatCentimetres = metres => (100 * metres).toFixed(metres < 0.02 ? 1 : 0);
const viewer = new Viewer(getElement("cloud"));
const REPEAT_INTERVAL_MS = 600;
const SCROLL_MARGIN_PX = 8;
const THUMBNAIL_SIZE_PX = 152;
const PLOT_AREA = { left: 44, bottom: 80, width: 386, height: 70 };  // of the learning curve's SVG
let state = {};
let frame = null;
let renameTurn = null;  // the turn whose renamed category the list has already followed
let keyboardLockedUntil = 0;

async function fetchJson(path, body) {
  const response = await fetch(path, body && { method: "POST", body: JSON.stringify(body) });
  const payload = await response.json();
  if (!response.ok) throw new Error(payload.error);
  return payload;
}

async function renderState(nextState) {
  if (nextState.finished) return showOutputFiles(nextState.files);
  if (nextState.view !== state.view) await showObject(nextState);
  const nearest = await Promise.all(nextState.nearest.map(createThumbnail));
  state = nextState;
  showControls();
  showBoxes();
  showScore();
  getElement("nearest").replaceChildren(...nearest);
  getElement("similar").hidden = !nearest.length;
}

async function showObject({ view, name, frame: objects }) {
  const cloud = view === null ? null : await fetchJson(`cloud/${view}`);
  if (objects && objects[0].view !== state.frame?.[0].view) {
    frame = await fetchJson(`frame/${view}`);
    getElement("scene").src = frame.image;
  }
  const hasPoints = Boolean(cloud?.points.length);
  viewer.setCloud(hasPoints ? cloud : null);
  getElement("viewer").hidden = !cloud;
  getElement("viewer").classList.toggle("flat", !hasPoints);
  getElement("frame").hidden = !objects;
  getElement("photo").hidden = !cloud?.photo;
  if (cloud?.photo) getElement("photo").src = cloud.photo;
  if (cloud?.highlight) getElement("highlight").src = cloud.highlight;
  getElement("name").textContent = name ?? "";
  getElement("size").textContent = hasPoints ? `About ${formatCentimetres(cloud.width)} cm wide and ${formatCentimetres(cloud.height)} cm tall.` : "";
  getElement("hint").textContent = objects ? "Click an object in the frame to name it." : hasPoints ? "Drag it, or use the arrow keys, to turn it." : "";
  getElement("label").value = "";
}

function showControls() {
  const isQueueEmpty = state.view === null;
  const answer = state.answer;
  const prediction = answer?.category;
  getElement("left").textContent = `${formatCount(state.left, "cloud")} left.`;
  getElement("answer").textContent = isQueueEmpty ? "That was the last cloud."
    : !answer ? ""
    : prediction === null ? "The robot does not know."
    : `The robot says “${prediction}” (confidence ${answer.confidence.toFixed(2)}).`;
  getElement("right").hidden = !prediction;
  getElement("right").textContent = `Yes, it is “${prediction}”`;
  getElement("tell").textContent = prediction ? "No, it is this" : "Teach";
  getElement("ask").disabled = isQueueEmpty || !!answer;
  for (const id of ["skip", "tell", "label"]) getElement(id).disabled = isQueueEmpty;
  getElement("undo").disabled = !state.undo;
  getElement("undo").title = state.undo ? `Take back ${state.undo}` : "";
  getElement("revisit").hidden = !state.skipped;
  getElement("revisit").textContent = `Return to ${formatCount(state.skipped, "skipped cloud")}`;
  getElement("said").textContent = state.said;
  getElement("problem").textContent = state.problems.join("\n");
  getElement("saved").textContent = state.files.memory ? `Every step is saved. The memory is ${state.files.memory}` : "";

  const subject = state.renamed !== null && state.turn !== renameTurn ? state.renamed : getElement("subject").value;
  renameTurn = state.turn;
  getElement("categories").replaceChildren(...state.categories.map(([name, count]) =>
    createElement("button", { id: `category ${name}`, disabled: isQueueEmpty, onclick: ignoreDoubleClick(() => performAction("label", name)) }, `${name} (${count})`)));
  // A category that is gone leaves the placeholder selected, and never another category.
  getElement("subject").replaceChildren(
    createElement("option", { value: "" }, "which category?"),
    ...state.categories.map(([name]) => createElement("option", { value: name, selected: name === subject }, name)),
  );
  getElement("editing").hidden = !state.categories.length;
}

function showBoxes() {
  getElement("boxes").replaceChildren(...(state.frame ?? []).map(({ view, category }, index) => {
    const [left, top, right, bottom] = frame.boxes[index].map(fraction => 100 * fraction);
    const name = category === "" ? "skipped" : category;
    return createElement("button", {
      id: `object ${view}`,
      style: `left: ${left}%; top: ${top}%; width: ${right - left}%; height: ${bottom - top}%`,
      ariaLabel: name ?? `Object ${index + 1}`,
      ariaPressed: view === state.view,
      disabled: category !== null,
      onclick: ignoreDoubleClick(() => performAction("choose", "", view)),
    }, name ? createElement("span", {}, name) : "");
  }));
}

function showScore() {
  const curve = state.curve.length === 1 ? [...state.curve, ...state.curve] : state.curve;
  const { left, bottom, width, height } = PLOT_AREA;
  const points = curve.map((accuracy, index) => `${left + width * index / (curve.length - 1)},${bottom - height * accuracy}`);
  getElement("line").setAttribute("points", points.join(" "));
  const unscored = ` Not scored: ${formatCount(state.unscored, "answer")} about a category that was new to the robot.`;
  getElement("score").textContent = `${state.right} of ${state.curve.length} right in all.${state.unscored ? unscored : ""}`;
}

async function createThumbnail({ view, category }) {
  const canvas = createElement("canvas", { width: THUMBNAIL_SIZE_PX, height: THUMBNAIL_SIZE_PX });
  drawCloud(canvas, await fetchJson(`cloud/${view}`));
  return createElement("figure", {}, canvas, createElement("figcaption", {}, category));
}

function showOutputFiles({ memory, report, resume }) {
  const entries = [["The memory", memory], ["The report", report], ["To go on later", resume]];
  getElement("files").replaceChildren(...entries.filter(([, value]) => value)
    .flatMap(([term, value]) => [createElement("dt", {}, term), createElement("dd", {}, value)]));
  getElement("lesson").hidden = true;
  getElement("ending").hidden = false;
  getElement("ending").focus();
}

function showError(error) {
  const resume = state.files ? ` Your steps are saved. To go on, run: ${state.files.resume}` : "";
  getElement("said").textContent = "";
  getElement("problem").textContent = error instanceof TypeError ? `orec-sim teach is no longer running.${resume}` : error.message;
}

// Scroll until the element is in the viewport, and not beneath the object on a narrow screen.
function scrollIntoView(element) {
  const box = element.getBoundingClientRect();
  const stage = getElement("stage").getBoundingClientRect();
  if (!box.height || getElement("stage").contains(element)) return;
  const top = stage.right > box.left ? stage.height : 0;
  if (box.bottom > innerHeight) scrollBy(0, Math.min(box.bottom - innerHeight + SCROLL_MARGIN_PX, box.top - top));
  else if (box.top < top) scrollBy(0, box.top - top - SCROLL_MARGIN_PX);
}

// The focus stays where it was if that control is still there, and else goes to the next step's.
function restoreFocus(id, action) {
  const candidateIds = { ask: ["right", "label"], choose: ["label"], pick: ["label"] }[action] ?? [id, "label"];
  const target = [...candidateIds, "revisit", "finish"].map(getElement).find(control => control && !control.disabled && control.offsetParent);
  target?.focus({ preventScroll: true });
  // The last element that is scrolled to wins where not all of them fit.
  for (const element of [getElement("said"), getElement("problem"), getElement("answer"), target]) if (element) scrollIntoView(element);
}

// Resolves to whether the action was performed.
async function performAction(action, label = "", subject = "") {
  if (getElement("lesson").ariaBusy === "true") return false;
  const focusedId = document.activeElement.id;
  let isPerformed = true;
  getElement("lesson").ariaBusy = true;
  try {
    await renderState(await fetchJson("act", { action, turn: state.turn, label, subject: String(subject) }));
  } catch (error) {
    isPerformed = false;
    await fetchJson("state").then(renderState).catch(() => {});
    showError(error);
  }
  getElement("lesson").ariaBusy = false;
  restoreFocus(focusedId === "tell" ? "label" : focusedId, action);
  if (!isPerformed) scrollIntoView(getElement("problem"));
  if (keyboardLockedUntil) keyboardLockedUntil = performance.now() + REPEAT_INTERVAL_MS;
  return isPerformed;
}

// A double click, a double Enter or a key held down would reach a cloud or an answer not yet seen.
// So after Enter or Space, a button ignores both until there was time to look, or any other input.
const ignoreDoubleClick = handler => event => {
  event.preventDefault();
  if (!(event.detail > 1)) handler(event);
};

function suppressRepeatedKeys(event) {
  const isActivation = event.key === "Enter" || (event.key === " " && event.target.matches("button"));
  if (!isActivation) {
    if (event.type === "keydown") keyboardLockedUntil = 0;
  } else if (event.repeat || (event.target.matches("button") && performance.now() < keyboardLockedUntil)) {
    event.preventDefault();
  } else if (event.type === (event.key === " " ? "keyup" : "keydown")) {
    keyboardLockedUntil = performance.now() + REPEAT_INTERVAL_MS;
  }
}

document.onkeydown = suppressRepeatedKeys;
document.onkeyup = suppressRepeatedKeys;
document.onpointerdown = () => { keyboardLockedUntil = 0; };

for (const action of ["ask", "skip", "undo", "revisit", "finish"]) getElement(action).onclick = ignoreDoubleClick(() => performAction(action));
getElement("right").onclick = ignoreDoubleClick(() => performAction("label", state.answer.category));
getElement("delete").onclick = ignoreDoubleClick(() => getElement("subject").reportValidity() && performAction("delete", "", getElement("subject").value));
getElement("form").onsubmit = ignoreDoubleClick(() => performAction("label", getElement("label").value));
getElement("edit").onsubmit = ignoreDoubleClick(async () => {
  if (await performAction("rename", getElement("new-name").value, getElement("subject").value)) getElement("new-name").value = "";
});
getElement("scene").onclick = ignoreDoubleClick(({ offsetX, offsetY, target }) => performAction("pick", "", [offsetX / target.width, offsetY / target.height]));
getElement("nearer").onclick = () => viewer.moveCamera(ZOOM_IN);
getElement("farther").onclick = () => viewer.moveCamera(ZOOM_OUT);
getElement("reset").onclick = () => viewer.resetCamera();
fetchJson("state").then(renderState).catch(showError);
