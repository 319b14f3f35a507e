// Pictures of fields and probabilities, with their descriptions in words.
"use strict";

const UNDECIDED = [64, 64, 72];

/** Paint one pixel for each site, from green at 0 to yellow at 1: Matplotlib's colour map "summer". */
function paintMap(canvas, values) {
  const size = Math.sqrt(values.length);
  if (canvas.width !== size) canvas.width = canvas.height = size;
  const image = new ImageData(size, size);
  const pixels = image.data.fill(255);
  for (let k = 0; k < values.length; k++) {
    if (Number.isNaN(values[k])) {
      pixels.set(UNDECIDED, 4 * k);
    } else {
      pixels[4 * k] = 255 * values[k];
      pixels[4 * k + 1] = 127.5 * (1 + values[k]);
      pixels[4 * k + 2] = 102;
    }
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
}

/** Paint a figure's map, and write its mean underneath. */
function showMap(figure, values) {
  paintMap(figure.querySelector("canvas"), values);
  let sum = 0;
  let undecided = 0;
  for (let k = 0; k < values.length; k++) {
    if (Number.isNaN(values[k])) undecided++;
    else sum += values[k];
  }
  figure.querySelector(".summary").textContent = undecided
    ? `${Math.ceil((100 * undecided) / values.length)}% grey`
    : `mean ${(sum / values.length).toFixed(2)}`;
}

/** Return a new panel, with room for one variant's draw and marginals. */
function variantPanel({ coding, centring }) {
  const panel = document.getElementById("demo-variant").content.firstElementChild.cloneNode(true);
  const title = `${centring} ${coding === "zero-one" ? "0/1" : "±½"}`;
  panel.querySelector(".title").textContent = title;
  for (const canvas of panel.querySelectorAll("canvas")) canvas.ariaLabel += `, ${title}`;
  return panel;
}
