// The server draws every page. This sends its forms without leaving it, and adds the keys.
let busy = false;

const parsed = html => new DOMParser().parseFromString(html, "text/html");
const loose = name => name.normalize("NFKC").toLowerCase().replace(/[\s_-]+/g, "");

async function show(address, options) {
  if (busy) return;
  busy = document.body.ariaBusy = true;
  try {
    const page = parsed(await (await fetch(address, options)).text());
    if (!page.querySelector("main")) throw new Error("refused");
    // A key must never answer for an image that is not on the screen yet.
    await preload(page.querySelector("#question img"));
    document.body.replaceWith(page.body);
    const shown = (document.querySelector("#fault:not([hidden])") ?? document.querySelector("main h2")).getBoundingClientRect();
    if (shown.top < 0) scrollBy(0, shown.top - 8);
    followProgress();
  } catch {
    const fault = document.querySelector("#fault");
    fault.textContent = "The server does not answer, so that may not be saved. Your earlier answers are. Run protoadapt review again.";
    fault.hidden = false;
    fault.scrollIntoView();
  } finally {
    busy = document.body.ariaBusy = false;
  }
}

function preload(image) {
  return image && Object.assign(new Image(), {src: image.getAttribute("src")}).decode().catch(() => {});
}

async function followProgress() {
  const old = document.querySelector("#progress[data-again]");
  if (!old) return;
  await new Promise(done => setTimeout(done, 400));
  const reply = old.isConnected && await fetch(old.dataset.again).catch(() => null);
  const fresh = reply?.ok && parsed(await reply.text()).querySelector("#progress");
  if (fresh && old.isConnected) {
    old.replaceWith(fresh);
    followProgress();
  }
}

addEventListener("submit", event => {
  event.preventDefault();
  const body = new URLSearchParams(new FormData(event.target, event.submitter));
  show(event.target.getAttribute("action"), {method: "POST", body});
});

addEventListener("click", event => {
  const link = event.target.closest("nav a");
  if (!link) return;
  event.preventDefault();
  show(link.href);
});

addEventListener("keydown", event => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target.matches("input[name=label]")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  // By its place too: some keyboards give no digit without Shift, and some no Latin letter.
  const keys = [event.key.toLowerCase(), event.code.replace(/^(Key|Digit)/, "").toLowerCase()];
  const controls = [...document.querySelectorAll("[data-key]")];
  const control = keys.slice(0, /^[a-z]$/.test(keys[0]) ? 1 : 2).map(key => controls.find(each => each.dataset.key === key)).find(Boolean);
  if (!control) return;
  event.preventDefault();
  if (control.matches("input")) control.focus();
  else if (!event.repeat) control.click();
});

addEventListener("input", ({target}) => {
  if (!target.list) return;
  const name = target.value.trim();
  const known = [...target.list.options].find(option => loose(option.value) === loose(name));
  target.closest(".naming").querySelector("output").value =
    !name ? "" : known ? `Enter answers “${known.value}”.` : `Enter makes a new class, “${name}”. Or pick one from the list.`;
});

followProgress();
