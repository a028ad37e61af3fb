const form = document.querySelector("form");
const [status, results, ranking] = ["status", "results", "ranking"].map((id) => document.getElementById(id));
const CUT = "The text was longer than the model takes, and was cut: the start of the story goes first.";
let current = new AbortController();

function say(place, text, notice = false) {
  place.textContent = text;
  place.classList.toggle("notice", notice);
}

async function post(route, story, endings) {
  const headers = { "Content-Type": "application/json" };
  if (form.token) headers.Authorization = `Bearer ${form.token.value.trim()}`;
  // In a list, a story that starts with a bracket stays one text.
  const body = JSON.stringify({ story: [story], endings });
  const response = await fetch(route, { method: "POST", headers, body, signal: current.signal });
  if (response.status === 401) throw new Error("The server refused that token.");
  if (!response.ok) {
    const refusal = await response.json().catch(() => ({}));
    throw new Error(refusal.error ?? `The server answered with status ${response.status}.`);
  }
  return response.json();
}

function sayError(place, error) {
  if (error.name === "AbortError") return;
  say(place, error instanceof TypeError ? "The server can't be reached." : error.message, true);
}

// The server has escaped the user's text in the report, and the page's policy would run no script in it.
function reportIn(html) {
  const report = new DOMParser().parseFromString(html, "text/html").querySelector("article");
  report.querySelector(".kicker").remove();
  for (const heading of report.querySelectorAll("h1, h2")) {
    const lower = document.createElement(heading.tagName === "H1" ? "h3" : "h4");
    lower.textContent = heading.textContent;
    heading.replaceWith(lower);
  }
  return report;
}

// Only two candidates are explained at a time, since the cost grows with the square of their number.
function offerWhy(item, story, pair, about) {
  const [button, panel, note] = ["button", ".why", ".why p"].map((part) => item.querySelector(part));
  let asked = false;
  button.addEventListener("click", async () => {
    panel.hidden = !panel.hidden;
    button.setAttribute("aria-expanded", !panel.hidden);
    if (asked || panel.hidden) return;
    if (pair.length < 2) return say(note, "An explanation compares two candidates. Add another, and rank again.");
    asked = true;
    say(note, "Scoring again without each sentence and word…");
    try {
      const answer = await post("explain", story, pair);
      const scope = `${about} The percentages below are shares between those two.`;
      say(note, answer.cut ? `${scope} ${CUT}` : scope, Boolean(answer.cut));
      panel.append(reportIn(answer.html));
    } catch (error) {
      asked = false;
      sayError(note, error);
    }
  });
}

function show(story, endings, answer) {
  const values = answer.fit ?? answer.scores;
  const order = [...endings.keys()].sort((a, b) => answer.scores[b] - answer.scores[a]);
  const items = order.map((at, place) => {
    const item = document.getElementById("candidate").content.cloneNode(true).firstElementChild;
    const percent = `${(100 * values[at]).toFixed(1)}%`;
    const fill = item.querySelector(".fill");
    item.querySelector(".name").textContent = endings[at];
    item.querySelector("b").textContent = fill.style.width = percent;
    fill.classList.toggle("right", answer.fit ? values[at] >= Number(ranking.dataset.minFit) : place === 0);
    const conflict = answer.conflicts[at];
    if (conflict) {
      const [own, earlier] = item.querySelectorAll("q");
      [own.textContent, earlier.textContent] = [conflict.text, conflict.earlier];
      item.querySelector(".conflict").hidden = false;
    }
    const pair = (place ? [order[0], at] : order.slice(0, 2)).map((index) => endings[index]);
    const about = place
      ? "Ending 1 is the best candidate, and ending 2 is this one."
      : "Ending 1 is this candidate, and ending 2 is the next best.";
    offerWhy(item, story, pair, about);
    return item;
  });
  ranking.replaceChildren(...items);
  results.hidden = false;
  const notices = [
    answer.none_fits && "None of these fits the story.",
    answer.tie && "The best candidates tie.",
    answer.cut && CUT,
  ].filter(Boolean);
  const done = `Ranked ${endings.length} candidate${endings.length > 1 ? "s" : ""}.`;
  say(status, notices.join(" ") || done, notices.length > 0);
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  current.abort(); // an earlier answer must not replace this one
  current = new AbortController();
  results.hidden = true;
  const story = form.story.value.trim();
  const endings = form.candidates.value.split("\n").map((line) => line.trim()).filter(Boolean);
  if (!story || !endings.length) return say(status, "Type a story and its candidates.", true);
  if (endings.length < 2 && !ranking.dataset.minFit) return say(status, "This model needs two or more candidates.", true);
  say(status, "Ranking…");
  try {
    show(story, endings, await post("predict", story, endings));
  } catch (error) {
    sayError(status, error);
  }
  status.scrollIntoView({ block: results.hidden ? "nearest" : "start" });
});

form.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  form.requestSubmit();
});

form.example.addEventListener("click", () => {
  form.story.value =
    "Imani baked a loaf for the village fair. She left it on the sill to cool. " +
    "A goat wandered over from next door. When she came back, only crumbs were left.";
  form.candidates.value = [
    "Her loaf won first prize that afternoon.",
    "She sighed and started on a second loaf.",
    "The train to the coast was late again.",
  ].join("\n");
  form.requestSubmit();
});
