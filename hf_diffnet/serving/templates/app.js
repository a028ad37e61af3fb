const find = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const copyOf = (template) => find(template).content.cloneNode(true).firstElementChild;
const element = (tag, textContent) => Object.assign(document.createElement(tag), { textContent, dir: "auto" });
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

const { minFit, longest } = find("main").dataset;
const CUT = "The text was longer than the model takes, so it left out the start of the story.";
const POLL_MS = 1000;
const SILENCE_MS = 15000;

// Talking to the server

function say(place, text, notice = false) {
  find(".status", place).textContent = text;
  find(".status", place).classList.toggle("notice", notice);
}

async function refusal(response) {
  if (response.status === 401) {
    find("#lock").hidden = false;
    find("#token").focus();
    return find("#token").value ? "The server refused that token." : "The server asks for a token. Enter it above.";
  }
  if (response.status === 413) return "That is more than the server takes at once. Try less text.";
  if (response.status === 429) return "The server is busy. Try again in a moment.";
  return (await response.json().catch(() => ({}))).error ?? `The server answered with status ${response.status}.`;
}

// The answer, or undefined once `place` says why there is none. A place's newer request replaces its older one.
async function ask(place, route, body, doing) {
  place.request?.abort();
  const request = (place.request = new AbortController());
  const [id, waiting, bar] = [Math.random().toString(36).slice(2), find(".waiting", place), find("progress", place)];
  const stop = (message) => request.abort(new Error(message));
  const watch = () => setTimeout(stop, SILENCE_MS, "The server has stopped answering. Try again when it is back.");
  let silence = watch();
  const poll = setInterval(async () => {
    const health = await fetch(`health?request=${id}`, { signal: request.signal }).then((got) => got.json()).catch(() => {});
    if (!health || request.signal.aborted) return;
    clearTimeout(silence);
    silence = watch();
    if (health.done) bar.value = health.done;
  }, POLL_MS);
  find("button", waiting).onclick = () => stop("Cancelled.");
  bar.removeAttribute("value");
  waiting.hidden = false;
  say(place, doing);
  try {
    const token = find("#token").value.trim().replace(/[^!-~]/g, "?"); // fetch refuses other characters in a header
    const headers = { "Content-Type": "application/json", "X-Request-Id": id, Authorization: `Bearer ${token}` };
    const response = await fetch(route, { method: "POST", headers, body: JSON.stringify(body), signal: request.signal });
    if (!response.ok) throw new Error(await refusal(response));
    return await response.json();
  } catch (error) {
    if (error.name !== "AbortError") say(place, error instanceof TypeError ? "The server can't be reached." : error.message, true);
  } finally {
    clearInterval(poll);
    clearTimeout(silence);
    request.abort();
    if (place.request === request) waiting.hidden = true;
  }
}

// A view's texts outlive a reload and an example, and its results are marked once the texts differ from theirs.

function stored(key, value) {
  try {
    return value === undefined ? JSON.parse(sessionStorage.getItem(key)) : sessionStorage.setItem(key, JSON.stringify(value));
  } catch {} // storage may be switched off, or full
}

function setUp(view, { write, example, run }) {
  const [form, results] = [find("form", view), find(".results", view)];
  const read = () => all("textarea", form).map((box) => box.value);
  const key = (texts) => JSON.stringify(texts.map((text, at) => text.trim() && [at, text]).filter(Boolean));
  const saved = stored(view.id) ?? { texts: [""], aside: [] };
  let shown;

  function changed() {
    stored(view.id, { texts: read(), aside: saved.aside });
    const old = results.classList.toggle("old", !results.hidden && shown !== key(read()));
    [find(".stale", view).hidden, find(".status", view).hidden] = [!old, old];
    find(".back", view).hidden = !saved.aside.length;
  }

  function swap(texts, keep) {
    if (![key([]), key(example)].includes(key(read()))) keep(read());
    write(texts);
    changed();
  }

  write(saved.texts);
  changed();
  form.addEventListener("input", changed);
  find(".example", view).onclick = () => {
    swap(example, (own) => saved.aside.push(own));
    form.requestSubmit();
  };
  find(".back", view).onclick = () => {
    swap(saved.aside.pop(), (own) => saved.aside.unshift(own));
    find("textarea", form).focus();
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    const texts = read();
    for (const place of [view, ...all(".why", view)]) place.request?.abort();
    results.hidden = true;
    changed();
    if (!texts[0].trim()) return say(view, "Type a story first.", true);
    if (texts.some((text) => [...text].length > longest)) {
      return say(view, `This page takes up to ${Number(longest).toLocaleString("en")} characters in a box.`, true);
    }
    if (!(await run(view, texts.map((text) => text.toWellFormed().replaceAll("\0", " "))))) return;
    [shown, results.hidden] = [key(texts), false];
    changed();
    find(".status", view).scrollIntoView();
  };
}

// Ranking

const boxes = find("#candidates");

function renumber() {
  for (const [at, item] of [...boxes.children].entries()) {
    find("textarea", item).ariaLabel = `Candidate ${at + 1}`;
    find("button", item).ariaLabel = `Remove candidate ${at + 1}`;
  }
  boxes.dispatchEvent(new Event("input", { bubbles: true }));
}

// At numbers or labels if it starts with one, else at blank lines, else at bullets or at lines that are whole sentences.
function splitList(pasted) {
  const text = pasted.replace(/\r\n?/g, "\n").trim();
  const numbers = /^[ \t#*_]*(?:\(?(?:\d{1,3}|[a-h])[.)]|(?:option|candidate|ending|version|draft) \w{1,2}[:.)])[*_]*\s+/gim;
  const bullets = /^[ \t]*[-*•]\s+/gm;
  const parts = (whole, at) => whole.split(at).map((part) => part.trim()).filter(Boolean);
  const list = text.replace(/^.*:\n+/, ""); // as in "Here are three ways:"
  const marked = (marks) => list.search(marks) === 0 && list.match(marks).length > 1;
  if (marked(numbers)) return parts(list, numbers);
  if (marked(bullets) && parts(list, /\n\s*\n/).every((part) => part.search(bullets) === 0)) return parts(list, bullets);
  if (/\n\s*\n/.test(text)) return parts(text, /\n\s*\n/);
  const lines = parts(text, "\n");
  const wrapped = lines.slice(0, -1).some((line) => line.length > 50 && !/[.!?…。！？]["'”’)*_]*$/.test(line));
  return wrapped ? [text] : lines;
}

function box(text = "") {
  const item = copyOf("#box");
  const field = find("textarea", item);
  field.value = text;
  find("button", item).onclick = () => {
    const near = item.nextElementSibling ?? item.previousElementSibling ?? boxes.appendChild(box());
    item.remove();
    find("textarea", near).focus();
    renumber();
  };
  field.onpaste = (event) => {
    const pasted = event.clipboardData.getData("text/plain");
    const items = field.value.trim() ? [] : splitList(pasted).map((part) => box(part));
    if (items.length < 2) return;
    event.preventDefault();
    item.replaceWith(...items);
    for (const other of [...boxes.children]) if (!find("textarea", other).value.trim()) other.remove();
    find("textarea", items.at(-1)).focus();
    renumber();
    find("#unsplit").hidden = false;
    find("#unsplit").onclick = () => {
      field.value = pasted;
      items[0].before(item);
      for (const one of items) one.remove();
      field.focus();
      renumber();
    };
  };
  return item;
}

boxes.addEventListener("input", () => (find("#unsplit").hidden = true));
find("#add").onclick = () => {
  find("textarea", boxes.appendChild(box())).focus();
  renumber();
};

function offerWhy(card, body) {
  const [button, panel] = [find(":scope > button", card), find(".why", card)];
  button.onclick = async () => {
    panel.hidden = !panel.hidden;
    button.ariaExpanded = !panel.hidden;
    if (panel.hidden) return panel.request?.abort();
    const reason = find("details", panel).hidden && (await ask(panel, "why", body, "Looking for the reason…"));
    if (!reason) return;
    say(panel, reason.sentence);
    find(".quotes", panel).append(...reason.quotes.map((quote) => element("blockquote", quote)));
    for (const { of, value } of reason.figures) find("table", panel).insertRow().append(element("td", of), element("td", percent(value)));
    find("details", panel).hidden = false;
  };
}

async function rank(view, [query, ...typed]) {
  const numbers = [...typed.keys()].filter((at) => typed[at].trim());
  const texts = numbers.map((at) => typed[at].trim());
  if (texts.length < (minFit ? 1 : 2)) return say(view, minFit ? "Type a candidate too." : "This model needs two or more candidates.", true);
  const ranked = await ask(view, "rerank", { query, texts }, "Ranking…");
  if (!ranked) return;
  const best = ranked.filter(({ score }) => score === ranked[0].score).length;
  const cards = ranked.map(({ index, score, conflict }, place) => {
    const card = copyOf("#card");
    const good = minFit ? score >= Number(minFit) : place < best;
    const top = place < best && texts.length > 1 && (best > 1 ? "Joint best" : "Best");
    const fits = top ? (good ? `${top}, and fits` : `${top}, but doesn't fit`) : good ? "Fits" : "Doesn't fit";
    find(".verdict b", card).textContent = minFit ? fits : top || "Less likely";
    find(".verdict small", card).textContent = `candidate ${numbers[index] + 1}`;
    find(".name", card).textContent = texts[index];
    find(".figure b", card).textContent = find(".fill", card).style.width = percent(score);
    find(".fill", card).classList.toggle("right", good);
    const [own, earlier] = all("q", card);
    [own.textContent, earlier.textContent, find(".conflict", card).hidden] = [conflict?.text, conflict?.earlier, !conflict];
    offerWhy(card, { query, texts, index });
    return card;
  });
  find("#ranking").replaceChildren(...cards);
  const notices = [ranked[0].score < Number(minFit) && "None of these fits the story.", ranked.some(({ cut }) => cut) && CUT];
  say(view, notices.filter(Boolean).join(" ") || `Ranked ${count(texts.length, "candidate")}.`, notices.some(Boolean));
  return true;
}

// Checking

async function check(view, [text]) {
  const answer = await ask(view, "check", { text, html: true }, "Checking…");
  if (!answer) return;
  // The server has escaped the user's text in the report, and the page's policy would run no script in it.
  const report = find("article", new DOMParser().parseFromString(answer.html, "text/html"));
  find(".kicker", report).remove();
  find("h1", report).replaceWith(element("h2", find("h1", report).textContent));
  find(".results", view).replaceChildren(report);
  say(view, answer.cut ? CUT : `Checked, with ${count(answer.findings.length, "finding")}.`, answer.cut);
  return true;
}

// The page

setUp(find("#rank"), {
  run: rank,
  write([story, ...candidates]) {
    find("#story").value = story;
    boxes.replaceChildren(...(candidates.length ? candidates : ["", ""]).map((text) => box(text)));
    renumber();
  },
  example: [
    "Imani baked a loaf for the village fair. She left it on the sill to cool. " +
      "A goat wandered over from next door. When she came back, only crumbs were left.",
    "Her loaf won first prize that afternoon.",
    "She sighed and started on a second loaf.",
    "The train to the coast was late again.",
  ],
});

setUp(find("#check"), {
  run: check,
  write: ([text]) => (find("#whole").value = text),
  example: [
    "Marit had kept the lighthouse alone since her father died. The stove had been broken all winter.\n\n" +
      "On the night of the storm she trimmed the lamp early. Towards midnight someone hammered on the door, and she " +
      "found a stranger on the step, soaked to the skin and shaking too hard to speak.\n\n" +
      "She pulled him inside and barred the door. She sat him by the hot stove, and waited for his story.",
  ],
});

function open(name) {
  for (const button of all("nav button")) {
    button.ariaCurrent = button.value === name;
    find(`#${button.value}`).hidden = button.value !== name;
    button.onclick = () => open(button.value);
  }
  stored("view", name);
}

open(stored("view") ?? "rank");
document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey || event.target.id === "token")) return;
  event.preventDefault();
  find("section:not([hidden]) form").requestSubmit();
});
