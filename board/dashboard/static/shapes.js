// A box's keypoints, mask and rotated outline, as elements. board/dashboard/shapes.py describes what they are made from.

import {element} from "./dom.js";

const KEYPOINT_RADIUS = 3;
const OPAQUE = 255;
const CHANNELS = 4; // of a canvas's pixel, with alpha last

// A mask as a canvas that lies over its part of the picture, or null if that part has no pixel.
export function maskOf([left, top, right, bottom, base64], [pictureWidth, pictureHeight], colour) {
  const width = right - left;
  const height = bottom - top;
  if (width === 0 || height === 0) return null;
  const bytes = atob(base64);
  const pixels = new ImageData(width, height);
  for (let index = 0; index < width * height; index++) {
    const isInside = bytes.charCodeAt(index >> 3) & (0x80 >> (index & 7)); // a byte's highest bit comes first
    if (isInside) pixels.data[CHANNELS * index + CHANNELS - 1] = OPAQUE;
  }
  const place = `left: ${100 * left / pictureWidth}%; top: ${100 * top / pictureHeight}%`;
  const size = `width: ${100 * width / pictureWidth}%; height: ${100 * height / pictureHeight}%`;
  const canvas = element("canvas", {class: "mask", width, height, style: `${place}; ${size}`});
  const context = canvas.getContext("2d");
  context.putImageData(pixels, 0, 0);
  context.globalCompositeOperation = "source-in";
  context.fillStyle = colour;
  context.fillRect(0, 0, width, height);
  return canvas;
}

// A dot for each visible keypoint, and a line for each pair in `limbs` whose ends are both visible.
// `zoom` takes the picture's pixels to the page's.
export function poseOf(keypoints, limbs, zoom, colour) {
  const points = keypoints.map(([x, y, isVisible]) => isVisible ? [zoom * x, zoom * y] : null);
  const lines = limbs.filter(([one, other]) => points[one] && points[other])
    .map(([one, other]) => `M${points[one]}L${points[other]}`);
  const dots = points.filter(Boolean)
    .map(([cx, cy]) => element("circle", {class: "keypoint", cx, cy, r: KEYPOINT_RADIUS}));
  return element("g", {style: `--colour: ${colour}`}, element("path", {class: "limbs", d: lines.join("")}), ...dots);
}

// The outline of a rotated box. `zoom` takes the picture's pixels to the page's.
export function rotatedOutlineOf(vertices, zoom, colour) {
  const points = vertices.map(([x, y]) => [zoom * x, zoom * y]);
  return element("path", {class: "rotated", d: `M${points.join("L")}Z`, style: `--colour: ${colour}`});
}
