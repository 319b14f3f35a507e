// The autologistic model of the demonstration. Sites are numbered row by row, with row 0 on top.
"use strict";

const CODINGS = { "plus-minus": [-0.5, 0.5], "zero-one": [0, 1] };

const expit = (logOdds) => 1 / (1 + Math.exp(-logOdds));

/** Return signs from Lehmer's generator, which python.js can repeat in one line. */
function randomSigns(seed, count) {
  const modulus = 2 ** 31 - 1;
  let state = 10 ** 6 + seed;
  return Array.from({ length: count }, () => {
    state = (state * 48271) % modulus;
    return state > 2 ** 30 ? 1 : -1;
  });
}

/** Return b0 + b1 s1 + b2 s2 at every site. */
function linearPredictor({ size, structure, seed, b0, b1, b2 }) {
  const n = size * size;
  const signs = structure === "random" ? randomSigns(seed, 2 * n) : null;
  return Float64Array.from({ length: n }, (_, i) => {
    if (signs) return b0 + b1 * signs[i] + b2 * signs[n + i];
    const x = ((i % size) + 0.5) / size;
    const y = 1 - (Math.floor(i / size) + 0.5) / size;
    if (structure === "smooth") return b0 + b1 * x + b2 * y;
    // The margin keeps sites on the box's edge inside it, whatever the rounding.
    const inside = Math.max(Math.abs(x - 0.5), Math.abs(y - 0.5)) < 0.2001;
    return inside ? b0 + b1 * 5 * (x - 0.5) + b2 * 5 * (y - 0.5) : b0;
  });
}

/**
 * One variant, in spins s = ±1: the log-odds of site i are field[i] + (lam / 2) Σ s_j.
 * Its arrays have a border of zeros, so that a site on the edge needs no special case.
 */
class SpinModel {
  constructor({ size, neighbours, lam, coding, centring }, predictor) {
    const width = size + 2;
    const steps = [1, width, width - 1, width + 1].slice(0, neighbours / 2);
    this.size = size;
    this.lam = lam;
    this.steps = Int32Array.from(steps.flatMap((step) => [step, -step]));
    this.places = Int32Array.from(predictor, (_, i) => this.place(Math.floor(i / size), i % size));

    // Both codings have high - low = 1, so z_j - mu_j = s_j / 2 + shift[j].
    const [low, high] = CODINGS[coding];
    const shift = new Float64Array(width * width);
    this.places.forEach((j, k) => {
      const mu = centring === "centred" ? low + expit(predictor[k]) : 0;
      shift[j] = (low + high) / 2 - mu;
    });
    this.field = new Float64Array(width * width);
    this.places.forEach((i, k) => {
      this.field[i] = predictor[k] + lam * this.steps.reduce((sum, step) => sum + shift[i + step], 0);
    });

    // The odds against a site are a product of these two, which spares the sampler every exponential.
    this.ownOdds = this.field.map((h) => Math.exp(-h));
    this.neighbourOdds = Float64Array.from({ length: 17 }, (_, k) => Math.exp((-lam / 2) * (k - 8)));
  }

  place(row, column) {
    return (row + 1) * (this.size + 2) + column + 1;
  }

  /** Return the probability that the site at place i is high, given the rest. */
  conditional(spins, i) {
    const steps = this.steps;
    let sum = 0;
    for (let k = 0; k < steps.length; k++) sum += spins[i + steps[k]];
    return 1 / (1 + this.ownOdds[i] * this.neighbourOdds[sum + 8]);
  }
}
