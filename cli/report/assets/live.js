// Reloads a served report when its campaign has moved on, unless the reader is in the middle of something.

const POLL_MILLISECONDS = 3000;
const QUIET_MILLISECONDS = 5000;
let touched = 0;
for (const name of ["pointerdown", "keydown", "wheel"]) addEventListener(name, () => (touched = Date.now()), { passive: true });

function reading() {
  const filtered = [...document.querySelectorAll("#trials input, #trials select")].some((field) => field.value);
  return filtered || document.querySelector("dialog[open]") || Date.now() - touched < QUIET_MILLISECONDS;
}

async function poll() {
  if (!document.hidden && !reading()) {
    // A server that is away may come back, and until then the page stays as it is.
    const answer = await fetch(location.origin + location.pathname, { method: "HEAD", cache: "no-store" }).catch(() => null);
    if (answer?.ok && answer.headers.get("ETag") !== `"${document.body.dataset.version}"` && !reading()) return location.reload();
  }
  setTimeout(poll, POLL_MILLISECONDS);
}
setTimeout(poll, POLL_MILLISECONDS);
