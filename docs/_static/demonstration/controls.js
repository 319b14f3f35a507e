// The form, the link and the animation. The form is the one record of the settings and their limits.
"use strict";
{
  const MILLISECONDS_PER_FRAME = 8; // of sampling, which leaves time to draw
  const FRAMES_PER_STEP = 30;
  const ALL_VARIANTS = ["standard", "centred"].flatMap((centring) =>
    Object.keys(CODINGS).map((coding) => ({ coding, centring })),
  );

  const part = (name) => document.getElementById(`demo-${name}`);
  const form = part("controls");
  const controls = [...form.querySelectorAll("[name]")];
  const stillness = matchMedia("(prefers-reduced-motion: reduce)");

  let views = [];
  let turn = 0;
  let paused = false;
  let unseenFrames = 0;
  let request = null;

  /** Say whether the reader could have chosen `text` with this control. */
  function accepts(control, text) {
    if (control.options) return [...control.options].some((option) => option.value === text);
    const steps = (text - control.min) / control.step;
    const inRange = Number(control.min) <= Number(text) && Number(text) <= Number(control.max);
    return /^-?\d+(\.\d+)?$/.test(text) && inRange && Math.abs(steps - Math.round(steps)) < 1e-9;
  }

  function readLink() {
    const query = new URLSearchParams(location.search);
    const refused = [];
    for (const control of controls.filter(({ name }) => query.has(name))) {
      if (accepts(control, query.get(control.name))) control.value = query.get(control.name);
      else refused.push(control.name);
    }
    if (refused.length) {
      part("notice").textContent = `The link has no valid value for ${refused.join(", ")}: using the default.`;
    }
  }

  function readSettings() {
    const read = ({ name, value }) => [name, Number.isNaN(Number(value)) ? value : Number(value)];
    return Object.fromEntries(controls.map(read));
  }

  function restart() {
    const settings = readSettings();
    const variants = settings.show === "all" ? ALL_VARIANTS : [settings];
    form.elements.coding.disabled = form.elements.centring.disabled = settings.show === "all";
    form.elements.seed.disabled = settings.structure !== "random";
    for (const readout of form.querySelectorAll("[data-shows]")) {
      readout.textContent = settings[readout.dataset.shows];
    }
    part("link").href = `?${new URLSearchParams(settings)}`;
    part("python").textContent = pythonLines(settings, variants);

    const predictor = linearPredictor(settings);
    views = variants.map((variant) => ({
      simulation: new Simulation(new SpinModel({ ...settings, ...variant }, predictor)),
      panel: variantPanel(variant),
    }));
    part("maps").dataset.show = settings.show;
    part("variants").replaceChildren(...views.map(({ panel }) => panel));
    showMap(part("endogenous"), predictor.map(expit));
    part("sweeps").textContent = 0;
    for (const { simulation } of views) simulation.sweep();
    step();
  }

  function showViews() {
    for (const { simulation, panel } of views) {
      showMap(panel.querySelector(".draw"), simulation.draw());
      showMap(panel.querySelector(".marginals"), simulation.marginals());
    }
    part("sweeps").textContent = Math.min(...views.map(({ simulation }) => simulation.sweeps));
  }

  /** Run on. While paused, run unseen for a moment and then show one still picture. */
  function step() {
    unseenFrames = FRAMES_PER_STEP;
    request ??= requestAnimationFrame(frame);
  }

  function frame() {
    request = null;
    if (paused && !unseenFrames) return;
    const end = performance.now() + MILLISECONDS_PER_FRAME;
    do {
      turn = (turn + 1) % views.length;
      views[turn].simulation.sweep();
    } while (performance.now() < end);
    if (!paused || --unseenFrames === 0) showViews();
    request = requestAnimationFrame(frame);
  }

  function setPaused(value) {
    paused = value;
    part("pause").textContent = paused ? "Run" : "Pause";
    part("step").disabled = !paused;
    if (!paused) step();
    else if (views.length) {
      unseenFrames = 0;
      showViews();
    }
  }

  form.addEventListener("input", restart);
  form.addEventListener("change", () => {
    part("notice").textContent = "";
    history.replaceState(null, "", part("link").href);
  });
  part("pause").addEventListener("click", () => setPaused(!paused));
  part("step").addEventListener("click", step);
  stillness.addEventListener("change", () => setPaused(stillness.matches));

  readLink();
  if (stillness.matches) setPaused(true);
  restart();
}
