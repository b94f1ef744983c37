// Puts our panels into optuna-dashboard's pages. The server writes their HTML, with all text escaped.
"use strict";

const SECONDS = 4;
const root = document.documentElement;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
/** The latest answer to each path that the page needs. Undefined until the first has come. */
const answers = new Map();
let wanted = new Set(), edition, trouble = "", bundle, started = false, polls = 0, listed;

async function load(path) {
  try {
    const response = await fetch(path);
    if (!response.ok) throw new Error((await response.json()).reason);
    answers.set(path, await response.text());
    trouble = "";
  } catch (error) {
    trouble = error instanceof TypeError ? "the dashboard does not answer." : error.message;
  }
  update();
}

function need(path) {
  wanted.add(path);
  if (!answers.has(path)) {
    answers.set(path, undefined);
    load(path);
  }
  return answers.get(path);
}

/** Keep a panel with this HTML after an element, and in it what the reader has chosen. */
function show(anchor, html) {
  if (!anchor || html === undefined) return;
  let panel = anchor.nextElementSibling;
  if (!panel?.matches(".mnistsearch")) {
    panel = Object.assign(document.createElement("div"), { className: "mnistsearch" });
    anchor.after(panel);
  }
  if (panel.html === html || panel.contains(getSelection().anchorNode) && !getSelection().isCollapsed) return;
  const measure = panel.querySelector(":checked")?.value, open = panel.querySelector("[open]");
  panel.innerHTML = panel.html = html;
  all("input", panel).find((input) => input.value === measure)?.click();
  if (open) panel.querySelector("details")?.setAttribute("open", "");
}

function studyList(main) {
  const cards = JSON.parse(need("/panels/list") ?? "null");
  const reload = main?.querySelector('[data-testid="RefreshIcon"]')?.closest("button");
  if (!cards || !reload) return;
  const ids = Object.keys(cards).join();
  if (ids !== (listed ??= ids)) reload.click();
  listed = ids;
  for (const link of all("a.MuiCardActionArea-root", main)) {
    show(link.querySelector("h5"), cards[link.pathname.split("/").pop()] ?? "");
  }
  const hint = "<p>There is no study yet. One will appear here when you start it:</p>" +
    '<code class="command">mnistsearch search --budget 1000</code>';
  show(reload.closest(".MuiCard-root"), ids ? "" : hint);
}

function trials(main, study) {
  for (const title of main ? all("h4", main) : []) {
    show(title.nextElementSibling, need(`/panels/${study}/${title.textContent.match(/\d+/)}`));
  }
}

/** A trial's choices are on its own page, and in the plot above this table. */
function trialTable(main) {
  const heads = main ? all("thead th", main) : [];
  const choices = heads.flatMap((head, at) => (head.textContent.startsWith("Param ") ? [at] : []));
  for (const row of main ? all("tr", main) : []) {
    [...row.cells].forEach((cell, at) => cell.toggleAttribute("hidden", choices.includes(at)));
  }
  for (const head of heads) {
    const text = document.createTreeWalker(head, NodeFilter.SHOW_TEXT).nextNode();
    if (text?.data.startsWith("UserAttribute ")) text.data = text.data.replace("UserAttribute ", "");
  }
}

function update() {
  const [, study, page] = location.pathname.match(/^\/dashboard\/studies\/(\d+)\/?(\w*)/) ?? [];
  const main = document.querySelector("main"), app = document.getElementById("dashboard");
  wanted = new Set();
  // Its pages keep finished trials for good, so they load again when the store is another.
  const { token, ours } = JSON.parse(need("/panels/edition") ?? "{}");
  if (token !== (edition ??= token)) {
    edition = token;
    location.reload();
  }
  const mine = Boolean(ours?.includes(Number(study)));
  root.dataset.page = study ? page || "study" : "list";
  root.classList.toggle("ours", mine);
  if (!study) studyList(main);
  else if (mine && page === "trials") trials(main, study);
  else if (mine && page === "smartSelection") trialTable(main);
  const overview = mine && !page ? need(`/panels/${study}`) : "";
  show(main?.firstElementChild ?? document.querySelector(".optuna-loading-message"), overview);

  // Starting optuna-dashboard and sending it every trial take seconds, so the front goes first.
  if (!bundle && app && (trouble || (ours && overview !== undefined))) {
    bundle = Object.assign(document.createElement("script"), { src: "/static/bundle.js" });
    setTimeout(() => document.head.append(bundle), 50);
  }
  // Its own front repeats ours, and two more plots freeze the page of a large study.
  const large = main?.querySelector(".large") ? ", #plot-history, #graph-timeline" : "";
  for (const plot of overview === "" ? [] : all(`#graph-pareto-front${large}`)) {
    plot.closest(".MuiCard-root").hidden = true;
    plot.id = ""; // so that it is not drawn
  }

  // An error in any plot makes React empty the whole page.
  started ||= Boolean(main);
  root.classList.toggle("crashed", started && !app.firstChild);
  const notice = document.getElementById("notice");
  if (notice && notice.dataset.trouble !== trouble) notice.dataset.trouble = trouble;
}

addEventListener("DOMContentLoaded", () => {
  document.body.insertAdjacentHTML(
    "beforeend",
    '<div id="notice" role="status"></div><p id="crash">This page cannot be drawn from the trials ' +
      'that the study has. <a href="">Load it again</a>, or go to <a href="/dashboard">the studies</a>.</p>',
  );
  new MutationObserver(update).observe(document.body, { childList: true, subtree: true });
  update();
});

// A link to a trial goes through the page's router, so that nothing is loaded twice.
addEventListener("click", (event) => {
  const link = event.target.closest('.mnistsearch a[href^="/dashboard/"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.pushState(history.state, "", link.getAttribute("href"));
  dispatchEvent(new PopStateEvent("popstate"));
  scrollTo(0, 0);
});

async function poll() {
  for (const path of answers.keys()) if (!wanted.has(path)) answers.delete(path);
  if (!document.hidden) {
    const before = answers.get("/panels/edition");
    await load("/panels/edition");
    // Without a write to one of our studies, only workers and other programs' studies can change.
    if (answers.get("/panels/edition") !== before || trouble || ++polls % 5 === 0) {
      await Promise.all([...wanted].map(load));
    }
  }
  setTimeout(poll, 1000 * SECONDS);
}

const zone = new Intl.DateTimeFormat("en", { timeZoneName: "shortOffset" }).formatToParts().at(-1).value;
root.style.setProperty("--zone", JSON.stringify(zone));
setTimeout(poll, 1000 * SECONDS);
update();
