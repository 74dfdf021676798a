// The frame with its boxes, their shapes, labels and their tracks' trails, and the list of what is in view.

import {byId, element, patch, setText} from "./dom.js";
import {classColour} from "./format.js";
import {maskOf, poseOf, rotatedOutlineOf} from "./shapes.js";
import {announce, listen, state} from "./state.js";

const TRAIL_MS = 2000; // of the source's time
const TRAIL_POINTS = 60;
const TRIGGER_RADIUS = 3;
const NARROW_STAGE = 480; // pixels, below which a label has no score

const stage = byId("stage");
const trails = new Map(); // for each track, its latest points in fractions of the picture, with their times

// The frame's boxes, best first, with their sides in fractions of the picture.
function boxesOf({size: [width, height], corners, classes, percents, tracks}) {
  return corners.map(([left, top, right, bottom], index) => ({
    left: left / width,
    top: top / height,
    right: right / width,
    bottom: bottom / height,
    name: state.run.classes[classes[index]],
    colour: classColour(classes[index]),
    score: percents[index] / 100,
    track: tracks[index], // 0 is none
  }));
}

// Add to each track's trail the point that lines and zones go by, and forget the points that have grown old.
function extendTrails() {
  if (!state.frame) return trails.clear();
  const time = state.frame.time;
  for (const box of boxesOf(state.frame).filter(box => box.track)) {
    const y = state.run.trigger === "bottom" ? box.bottom : (box.top + box.bottom) / 2;
    trails.set(box.track, [...trails.get(box.track) ?? [], {x: (box.left + box.right) / 2, y, time}]);
  }
  for (const [track, points] of trails) {
    const recent = points.filter(point => time - point.time <= TRAIL_MS).slice(-TRAIL_POINTS);
    if (recent.length > 0) trails.set(track, recent);
    else trails.delete(track);
  }
}

function trailOf(box, width, height) {
  const points = trails.get(box.track).map(({x, y}) => [x * width, y * height]);
  const [cx, cy] = points.at(-1);
  return element("g", {style: `--colour: ${box.colour}`},
    element("path", {class: "trail", d: `M${points.join("L")}`}),
    element("circle", {class: "trigger", cx, cy, r: TRIGGER_RADIUS}));
}

function outlineOf({left, top, right, bottom, colour}) {
  const place = `left: ${100 * left}%; top: ${100 * top}%`;
  const size = `width: ${100 * (right - left)}%; height: ${100 * (bottom - top)}%`;
  return element("div", {class: "box", style: `${place}; ${size}; --colour: ${colour}`});
}

// The elements that show where the frame's objects are, from the bottom up. The best box of each kind is on top.
function outlinesOf({size, keypoints = [], vertices, masks = [], maskSize}, boxes, stageWidth) {
  const zoom = stageWidth / size[0];
  const tints = masks.map((mask, index) => maskOf(mask, maskSize, boxes[index].colour)).filter(Boolean);
  const upright = vertices ? [] : boxes.map(outlineOf);
  const rotated = (vertices ?? []).map((each, index) => rotatedOutlineOf(each, zoom, boxes[index].colour));
  const poses = keypoints.map((each, index) =>
    poseOf(each, state.run.skeletons[each.length] ?? [], zoom, boxes[index].colour));
  const lines = element("svg", {}, ...rotated.reverse(), ...poses.reverse());
  return [...tints.reverse(), ...upright.reverse(), lines];
}

// What each label goes beside: its box, or the highest vertex of a rotated one, whose upright corners are far from it.
function anchorsOf({size: [width, height], vertices}, boxes) {
  if (!vertices) return boxes;
  return vertices.map(points => {
    const [x, y] = points.reduce((highest, point) => point[1] < highest[1] ? point : highest);
    return {left: x / width, top: y / height, bottom: y / height};
  });
}

function labelOf({name, track, score, colour}, hasScore) {
  const words = [name, track ? `#${track}` : "", hasScore ? score.toFixed(2) : ""];
  const style = `left: 0; top: 0; --colour: ${colour}`;
  return element("div", {class: "label", style}, words.filter(Boolean).join(" "));
}

function overlap(a, b) {
  return a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
}

// Put each label on an edge of its box where it covers no better box's label, or else hide it.
function placeLabels(labels, boxes, stageWidth, stageHeight) {
  const sizes = labels.map(label => [label.offsetWidth, label.offsetHeight]); // all at once, for one layout
  const taken = [];
  labels.forEach((label, index) => {
    const [width, height] = sizes[index];
    const boxTop = boxes[index].top * stageHeight;
    const boxBottom = boxes[index].bottom * stageHeight;
    const left = Math.max(Math.min(boxes[index].left * stageWidth, stageWidth - width), 0);
    const area = [boxTop - height, boxTop, boxBottom - height, boxBottom]
      .map(top => Math.max(Math.min(top, stageHeight - height), 0))
      .map(top => ({left, top, right: left + width, bottom: top + height}))
      .find(candidate => !taken.some(other => overlap(candidate, other)));
    if (area) taken.push(area);
    Object.assign(label.style, area ? {left: `${area.left}px`, top: `${area.top}px`} : {display: "none"});
  });
}

// The picture and its boxes go onto the page in one step, so that no box is ever seen on another frame.
function showFrame() {
  if (!state.frame) return byId("frame").replaceChildren();
  stage.style.setProperty("--aspect", state.frame.size[0] / state.frame.size[1]);
  const {width, height} = stage.getBoundingClientRect();
  const boxes = boxesOf(state.frame);
  const labels = boxes.map(box => labelOf(box, !box.track || width >= NARROW_STAGE));
  const paths = boxes.filter(box => box.track).map(box => trailOf(box, width, height));
  const outlines = outlinesOf(state.frame, boxes, width);
  byId("frame").replaceChildren(state.frame.image, element("svg", {class: "trails"}, ...paths), ...outlines, ...labels);
  placeLabels(labels, anchorsOf(state.frame, boxes), width, height);
}

// List how many boxes each class has. For moving frames the list keeps one height, or all below it would jump.
function showInView() {
  const counts = new Map();
  for (const index of state.frame?.classes ?? []) counts.set(index, (counts.get(index) ?? 0) + 1);
  const items = [...counts].sort(([a], [b]) => a - b).map(([index, count]) => element("li", {},
    element("span", {class: "swatch", style: `--colour: ${classColour(index)}`}),
    element("span", {class: "clipped"}, state.run.classes[index]), " ",
    element("b", {}, String(count))));
  byId("in-view").classList.toggle("tall", !state.run.canCount);
  setText(byId("in-view-title"), state.frame && !state.run.canCount ? `In ${state.frame.name}` : "In view");
  const nothing = element("li", {class: "quiet"}, state.frame ? "Nothing found." : "No frame yet.");
  patch(byId("in-view"), items.length > 0 ? items : [nothing]);
}

listen(["frame"], extendTrails);
listen(["frame", "size"], showFrame);
listen(["frame"], showInView);
new ResizeObserver(() => announce("size")).observe(stage);
