// Markov chains for a SpinModel, and the marginal probabilities that they estimate.
"use strict";

const [OUTSIDE, WAITING, TAKEN] = [0, 1, 2];

class Chain {
  /** Start with each site high with probability `chance`. */
  constructor(model, chance) {
    this.model = model;
    this.spins = new Int8Array(model.field.length);
    for (const i of model.places) this.spins[i] = Math.random() < chance ? 1 : -1;
    this.status = new Uint8Array(model.field.length);
    this.members = new Int32Array(model.places.length);
    this.older = new Float64Array(model.places.length);
    this.newer = new Float64Array(model.places.length);
  }

  /** Update every site, and add up the conditional probabilities: their mean is the marginal. */
  gibbs() {
    const { model, spins, newer } = this;
    for (let k = 0; k < newer.length; k++) {
      const chance = model.conditional(spins, model.places[k]);
      spins[model.places[k]] = Math.random() < chance ? 1 : -1;
      newer[k] += chance;
    }
  }

  /** Make a Swendsen–Wang update of a rectangle, given the sites outside it. */
  swendsenWang([top, bottom], [left, right]) {
    const { model, status } = this;
    status.fill(OUTSIDE);
    for (let row = top; row < bottom; row++) {
      status.fill(WAITING, model.place(row, left), model.place(row, right));
    }
    const bond = 1 - Math.exp(-Math.abs(model.lam) / 2);
    for (let i = 0; i < status.length; i++) if (status[i] === WAITING) this.updateCluster(i, bond);
  }

  /** Grow a cluster along satisfied pairs, and flip it with its conditional probability. */
  updateCluster(first, bond) {
    const { spins, status, members } = this;
    const { steps, field, lam } = this.model;
    let count = 1;
    let gain = 0; // what a flip would add to log q
    members[0] = first;
    status[first] = TAKEN;
    for (let m = 0; m < count; m++) {
      const i = members[m];
      gain -= field[i] * spins[i];
      for (let k = 0; k < steps.length; k++) {
        const j = i + steps[k];
        if (status[j] === TAKEN) continue;
        const reward = (lam / 2) * spins[i] * spins[j];
        if (status[j] === OUTSIDE) gain -= reward;
        else if (reward > 0 && Math.random() < bond) {
          status[j] = TAKEN;
          members[count++] = j;
        }
      }
    }
    if (Math.random() < expit(gain)) for (let m = 0; m < count; m++) spins[members[m]] *= -1;
  }
}

/** Return a random range of rows or columns. It often reaches an edge, where a new phase forms most easily. */
function randomSpan(size) {
  const end = () => Math.min(size, Math.max(0, Math.round((1.6 * Math.random() - 0.3) * size)));
  return [end(), end()].sort((a, b) => a - b);
}

/** Three chains, which start all low, all high and at random. */
class Simulation {
  constructor(model) {
    this.model = model;
    this.chains = [0.5, 0, 1].map((chance) => new Chain(model, chance));
    this.sweeps = 0;
    this.forgotten = 0;
  }

  sweep() {
    const { size } = this.model;
    // Forget the start: at each power of two, keep only the second half of the run.
    const forget = this.sweeps > 1 && Number.isInteger(Math.log2(this.sweeps));
    if (forget) this.forgotten = this.sweeps / 2;
    for (const chain of this.chains) {
      if (forget || this.sweeps === 1) [chain.older, chain.newer] = [chain.newer, chain.older.fill(0)];
      // The whole lattice lets the phases swap. A rectangle lets one phase take a part from the other.
      if (this.sweeps % 2) chain.swendsenWang([0, size], [0, size]);
      else chain.swendsenWang(randomSpan(size), randomSpan(size));
      chain.gibbs();
    }
    this.sweeps++;
  }

  /** Return the first chain's field, in 0 and 1. */
  draw() {
    const { spins } = this.chains[0];
    return this.model.places.map((i) => (spins[i] + 1) / 2);
  }

  /** Return the estimates, with NaN where the chains differ by more than noise would explain. */
  marginals() {
    const kept = this.sweeps - this.forgotten;
    const allowed = 0.1 + 3 / Math.sqrt(kept);
    const [first, second, third] = this.chains;
    return first.newer.map((_, k) => {
      const a = (first.older[k] + first.newer[k]) / kept;
      const b = (second.older[k] + second.newer[k]) / kept;
      const c = (third.older[k] + third.newer[k]) / kept;
      return Math.max(a, b, c) - Math.min(a, b, c) > allowed ? NaN : (a + b + c) / 3;
    });
  }
}
