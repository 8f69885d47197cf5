// Painting a mask. It is kept as strokes, in shares of the picture's sides, so that it can be undone and edited again.
import { $, ask } from "./dom.js";

const dialog = $("#mask-editor");
const canvas = $("canvas", dialog);
const context = canvas.getContext("2d");
const size = $("#brush-size");
const eraser = $("#erase");
const MOVES = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const KEY_STEP = 0.025;
const KEY_SIZE_STEP = 2;

let strokes = [];
let stroke = null; // while the brush is down
let at = [0.5, 0.5];

function draw({ clears, erases, width }, points) {
  if (clears) return context.clearRect(0, 0, canvas.width, canvas.height);
  context.globalCompositeOperation = erases ? "destination-out" : "source-over";
  context.strokeStyle = "#ff2d6f";
  context.lineWidth = width * canvas.width;
  context.lineCap = context.lineJoin = "round";
  context.beginPath();
  // A line of no length is not drawn, so a dab gets a tiny one.
  context.moveTo(points[0][0] * canvas.width - 0.01, points[0][1] * canvas.height);
  for (const [x, y] of points) context.lineTo(x * canvas.width, y * canvas.height);
  context.stroke();
}

function redraw() {
  draw({ clears: true });
  for (const each of strokes) draw(each, each.points);
}

function moveTo(point) {
  at = point;
  Object.assign($("#brush").style, { left: `${100 * at[0]}%`, top: `${100 * at[1]}%`, width: `${size.value}%` });
  stroke?.points.push(at);
  if (stroke) draw(stroke, stroke.points.slice(-2));
}

function setDown() {
  stroke = { erases: eraser.getAttribute("aria-pressed") === "true", width: size.value / 100, points: [] };
  strokes.push(stroke);
  moveTo(at);
}

const lift = () => (stroke = null);

function resizeBrush(steps) {
  size.stepUp(steps);
  moveTo(at);
}

function undo() {
  lift();
  strokes.pop();
  redraw();
}

function pointOf(event) {
  const box = canvas.getBoundingClientRect();
  return [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
}

canvas.onpointerdown = (event) => {
  if (event.button) return;
  canvas.setPointerCapture(event.pointerId);
  at = pointOf(event);
  setDown();
};
canvas.onpointermove = (event) => moveTo(pointOf(event));
canvas.onpointerup = canvas.onpointercancel = canvas.onblur = lift;
canvas.onkeydown = (event) => {
  const move = MOVES[event.key];
  if (move) moveTo(at.map((place, axis) => Math.min(1, Math.max(0, place + KEY_STEP * move[axis]))));
  else if (event.key === " " && stroke) lift();
  else if (event.key === " ") setDown();
  else if (event.key === "[") resizeBrush(-KEY_SIZE_STEP);
  else if (event.key === "]") resizeBrush(KEY_SIZE_STEP);
  else if (event.key === "z" && (event.ctrlKey || event.metaKey)) undo();
  else return;
  event.preventDefault();
};
size.oninput = () => moveTo(at);
eraser.onclick = () => eraser.setAttribute("aria-pressed", eraser.getAttribute("aria-pressed") !== "true");
$("#undo").onclick = undo;
$("#clear-mask").onclick = () => {
  strokes.push({ clears: true });
  redraw();
};

// White on black, or null if nothing is painted. This uses the canvas up.
function finish() {
  const { data } = context.getImageData(0, 0, canvas.width, canvas.height);
  if (!data.some((level, index) => index % 4 === 3 && level > 127)) return null;
  for (const [operation, colour] of [["source-in", "#fff"], ["destination-over", "#000"]]) {
    context.globalCompositeOperation = operation;
    context.fillStyle = colour;
    context.fillRect(0, 0, canvas.width, canvas.height);
  }
  return { data: canvas.toDataURL("image/png"), strokes };
}

// Resolves with the new mask, or with the old one if the user cancels.
export async function editMask(picture, mask) {
  $("img", dialog).src = picture.data;
  $("#mask-frame").style.setProperty("--ratio", picture.width / picture.height);
  Object.assign(canvas, { width: picture.width, height: picture.height });
  eraser.setAttribute("aria-pressed", false);
  strokes = [...(mask?.strokes ?? [])];
  lift();
  redraw();
  moveTo([0.5, 0.5]);
  return (await ask(dialog)) === "done" ? finish() : mask;
}
