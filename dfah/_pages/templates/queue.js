// Filters, sorts and searches the cases of a file, as `case_filter.py` does in the console.
// The address is the only state: controls write to it, and everything is drawn from it.
// Without this script, every case shows in the order of review.
(() => {
  const byId = (id) => document.getElementById(id);
  const list = byId("cases");
  if (!list) return;
  const AT_FIRST = 25;
  const MOST_NAMED = 5;
  const data = JSON.parse(byId("queue-data").textContent);
  const form = document.querySelector("#queue form");
  const controls = [...form.querySelectorAll("[name]")];
  const sorters = document.querySelectorAll("[data-sort]");
  const collator = new Intl.Collator("en", { numeric: true });
  const toolsOf = (traits) => traits.filter((each) => each.startsWith("called:")).map((each) => each.slice(7));
  const cases = [...list.children].map((element, rank) => {
    const each = JSON.parse(element.dataset.case);
    const share = (key) => parseFloat(element.querySelector(`[data-key=${key}]`).textContent);
    const decisions = element.querySelector(".decisions > span").textContent;
    const keys = { rank, case: each.id, task: each.task, dar: share("dar"), tar: share("tar") };
    const text = [each.id, each.task, decisions, ...toolsOf(each.traits)].join("\n").toLowerCase();
    return { ...each, element, keys, text };
  });
  const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
  const isolated = (name) => (/[^\0-\x7f]/.test(name) ? `\u2068${name}\u2069` : name);
  const hasState = () => location.hash.includes("=");
  const read = () => Object.fromEntries(new URLSearchParams(hasState() ? location.hash.slice(1) : ""));
  let isPrinting = false;

  function write(changes, method) {
    const fields = Object.entries({ ...read(), ...changes }).filter(([, value]) => value);
    history[method](null, "", `#${new URLSearchParams(fields)}`);
  }

  function admitsUse({ traits }, { tool, use }) {
    if (traits.includes("too_many_tools")) return false;
    if (use === "never") return traits.includes("eligible") && !traits.includes(`called:${tool}`);
    return traits.includes(`${use || "called"}:${tool}`);
  }

  function admits(each, state) {
    const isVaried = !["none", "ineligible"].includes(each.finding);
    return (state.finding === "varied" ? isVaried : !state.finding || state.finding === each.finding)
      && (!state.run || state.run === each.run)
      && (!state.task || state.task === each.task)
      && (!state.figure || each.traits.includes(state.figure))
      && (!state.tool || admitsUse(each, state));
  }

  function described(state) {
    const [kind, ...name] = (state.figure || "").split(":");
    return [
      state.run && isolated(data.runs[state.run] ?? state.run),
      state.finding && String(data.findings[state.finding] ?? state.finding).toLowerCase(),
      state.task && `task ${isolated(state.task)}`,
      state.tool && `${isolated(state.tool)} ${data.uses[state.use || ""] ?? state.use}`,
      state.figure && String(data.figures[kind] ?? state.figure).replace("{}", () => isolated(name.join(":"))),
      state.q && `matching “${isolated(state.q)}”`,
    ].filter(Boolean);
  }

  function sort(order) {
    const sign = order.startsWith("-") ? -1 : 1;
    const key = order.replace(/^-/, "") || "rank";
    const value = (each) => each.keys[key] ?? each.amounts[key]?.[0] ?? NaN;
    const compare = (a, b) => typeof a === "string"
      ? sign * collator.compare(a, b)
      : Number.isNaN(a) - Number.isNaN(b) || sign * (a - b); // What is unknown goes last either way.
    cases.sort((a, b) => compare(value(a), value(b)) || a.keys.rank - b.keys.rank);
    const now = [...list.children];
    if (cases.some((each, at) => now[at] !== each.element)) list.append(...cases.map((each) => each.element));
    for (const each of cases) each.element.querySelector(".amount").textContent = each.amounts[key]?.[1] ?? "";
    for (const button of sorters) {
      button.dataset.order = button.dataset.sort !== key ? "" : sign > 0 ? "ascending" : "descending";
    }
  }

  // Where the cases are that were asked for by name, but are not in the list.
  function elsewhere(state, isWanted, filteredOut) {
    const found = [];
    for (const [run, byFinding] of Object.entries(data.named)) {
      if (state.run && state.run !== run) continue;
      for (const [finding, ids] of Object.entries(byFinding)) {
        const where = [data.runs[run], data.findings[finding].toLowerCase()].filter(Boolean).join(", ");
        for (const id of ids.filter(isWanted)) found.push(`${isolated(id)} (${where})`);
      }
    }
    const more = found.length > MOST_NAMED ? ` and ${count(found.length - MOST_NAMED, "other")}` : "";
    return [
      filteredOut && `The filter hides ${count(filteredOut, "matching case")}.`,
      found.length && `In the run, but not held by this page: ${found.slice(0, MOST_NAMED).join(", ")}${more}.`,
      data.unnamed && `This page does not name ${count(data.unnamed, "other case")}, so it cannot search them.`,
      (found.length || data.unnamed) && "dfah inspect RUN --case ID shows any case.",
    ].filter(Boolean).join(" ");
  }

  function draw() {
    const state = read();
    const query = (state.q || "").trim().toLowerCase();
    for (const control of controls) {
      const value = state[control.name] || "";
      if (control.options && ![...control.options].some((each) => each.value === value)) control.add(new Option(value, value));
      if (control.value !== value) control.value = value;
    }
    byId("use").disabled = !state.tool;
    sort(state.sort || "");
    const run = state.of || state.run;
    const chosen = cases.find((each) => each.id === state.case && (!run || each.run === run));
    const matching = cases.filter((each) => each.text.includes(query));
    const found = matching.filter((each) => admits(each, state));
    const limit = state.all || isPrinting ? Infinity : Math.max(AT_FIRST, found.indexOf(chosen) + 1);
    const shown = new Set([...found.slice(0, limit), chosen]);
    for (const each of cases) {
      each.element.hidden = !shown.has(each);
      each.element.classList.toggle("chosen", each === chosen);
    }
    if (chosen) chosen.element.open = true;
    const filter = described(state);
    const total = count(found.length, "case") + (filter.length ? `: ${filter.join("; ")}` : "");
    byId("shown").textContent = found.length > limit ? `Showing ${limit} of ${total}.` : `${total}.`;
    byId("clear").hidden = !filter.length;
    byId("more").hidden = found.length <= limit;
    let note = "";
    if (state.case && !chosen) {
      note = elsewhere(state, (id) => id === state.case, 0) || `There is no case ${isolated(state.case)} here.`;
    } else if (query) {
      note = elsewhere(state, (id) => id.toLowerCase().includes(query), matching.length - found.length);
    }
    const unsearched = state.tool || query ? cases.filter((each) => each.traits.includes("too_many_tools")).length : 0;
    if (unsearched) note += ` The tools of ${count(unsearched, "case")} are too many to search in this page.`;
    Object.assign(byId("elsewhere"), { textContent: note, hidden: !note });
    return chosen;
  }

  function goTo(element) {
    element.scrollIntoView();
    if (!element.matches("summary, [tabindex]")) element.tabIndex = -1;
    element.focus({ preventScroll: true });
  }

  function arrive() {
    const chosen = draw();
    if (chosen) goTo(chosen.element.firstElementChild);
    else if (read().case) goTo(byId("elsewhere"));
    else if (hasState()) goTo(byId("queue"));
  }

  function change(changes, method = "pushState") {
    write({ case: "", of: "", all: "", ...changes }, method);
    draw();
  }

  const choices = { task: cases.map((each) => each.task), tool: cases.flatMap((each) => toolsOf(each.traits)) };
  for (const [id, names] of Object.entries(choices)) {
    for (const name of [...new Set(names)].sort(collator.compare)) byId(id).add(new Option(name, name));
  }
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target }) => {
    // A search is one step back, however many keys it took.
    const isTyping = target.name === "q" && read().q;
    change({ [target.name]: target.value }, isTyping ? "replaceState" : "pushState");
  });
  for (const button of sorters) {
    const key = button.dataset.sort;
    button.addEventListener("click", () => change({ sort: button.dataset.order === "ascending" ? `-${key}` : key }));
  }
  byId("more").addEventListener("click", () => change({ all: "1" }, "replaceState"));
  byId("expand").addEventListener("click", ({ target }) => {
    const open = target.textContent === "Expand all";
    for (const each of cases) each.element.open = open;
    target.textContent = open ? "Collapse all" : "Expand all";
  });
  for (const each of cases) {
    each.element.firstElementChild.addEventListener("click", () => {
      // `of` tells apart the runs that share a case, without filtering by one of them.
      if (!each.element.open) write({ case: each.id, of: each.run }, "replaceState");
      else if (read().case === each.id) write({ case: "", of: "" }, "replaceState");
    });
  }
  // A link to a section must not take the filter out of the address.
  document.addEventListener("click", (event) => {
    const target = event.target.closest("nav a")?.getAttribute("href").slice(1);
    if (!target || !hasState()) return;
    event.preventDefault();
    goTo(byId(target));
  });
  addEventListener("hashchange", arrive);
  // Paper has no button for the rest.
  for (const name of ["beforeprint", "afterprint"]) {
    addEventListener(name, () => {
      isPrinting = name === "beforeprint";
      draw();
    });
  }
  form.hidden = false;
  arrive();
})();
