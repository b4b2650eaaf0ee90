// A control that has just appeared takes no press until it could have been seen. The wait starts
// again at each touch, so a press that was meant for something else, or a second tap, is lost.

const PRESSES = ["pointerdown", "pointerup", "pointercancel"];

// Known for the whole page, since a press may have begun before the control existed.
let isPressed = false;
for (const type of PRESSES) {
  window.addEventListener(type, () => (isPressed = type === "pointerdown"), { capture: true });
}

/** Call `then` once nothing has been pressed for so long. Returns a function that calls it off. */
export function whenSettled(ms, then) {
  const listening = new AbortController();
  let timer;
  const callOff = () => {
    clearTimeout(timer);
    listening.abort();
  };
  const wait = () => {
    clearTimeout(timer);
    if (isPressed || document.hidden) return;
    timer = setTimeout(() => {
      callOff();
      then();
    }, ms);
  };
  for (const type of [...PRESSES, "visibilitychange"]) {
    document.addEventListener(type, wait, { capture: true, signal: listening.signal });
  }
  wait();
  return callOff;
}
