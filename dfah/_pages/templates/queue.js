// Sorts, filters and searches the review queue. Without it, the whole queue shows in its order.
(() => {
  const byId = (id) => document.getElementById(id);
  const list = byId("cases");
  if (!list) return;
  const AT_FIRST = 25;
  const [search, finding, task, more, expand] = ["search", "finding", "task", "more", "expand"].map(byId);
  const sorters = document.querySelectorAll("[data-sort]");
  const collator = new Intl.Collator("en", { numeric: true });
  const cases = [...list.children].map((element, rank) => {
    const field = (key) => element.querySelector(`[data-key=${key}]`).textContent;
    const cells = element.querySelectorAll("summary, td");
    return {
      element,
      rank,
      case: field("case"),
      task: field("task"),
      dar: Number(field("dar")) || Infinity, // Free text has none, and goes last.
      tar: Number(field("tar")),
      finding: element.dataset.finding,
      text: [...cells].map((cell) => cell.textContent).join("\n").toLowerCase(),
    };
  });
  let limit = AT_FIRST;

  function matches(each, query) {
    // A search also finds the cases that did not vary, unless a finding is chosen.
    const wanted = finding.value === "varied"
      ? query || each.finding !== "none"
      : !finding.value || each.finding === finding.value;
    return wanted && (!task.value || each.task === task.value) && each.text.includes(query);
  }

  function show() {
    const query = search.value.trim().toLowerCase();
    let found = 0;
    for (const each of cases) each.element.hidden = !matches(each, query) || ++found > limit;
    const count = `${found.toLocaleString("en")} matching case${found === 1 ? "" : "s"}`;
    byId("shown").textContent = found > limit ? `Showing ${limit} of ${count}.` : `${count}.`;
    more.hidden = found <= limit;
  }

  function sortBy(button) {
    const key = button.dataset.sort;
    const sign = button.dataset.order === "ascending" ? -1 : 1;
    for (const other of sorters) delete other.dataset.order;
    button.dataset.order = sign > 0 ? "ascending" : "descending";
    const compare = (a, b) => (typeof a === "number" ? a - b : collator.compare(a, b));
    cases.sort((a, b) => sign * compare(a[key], b[key]) || a.rank - b.rank);
    list.append(...cases.map((each) => each.element));
    show();
  }

  function setLimit(to) {
    limit = to;
    show();
  }

  for (const name of [...new Set(cases.map((each) => each.task))].sort(collator.compare)) {
    task.add(new Option(name, name));
  }
  for (const control of [search, finding, task]) control.addEventListener("input", show);
  for (const button of sorters) button.addEventListener("click", () => sortBy(button));
  more.addEventListener("click", () => setLimit(Infinity));
  expand.addEventListener("click", () => {
    const open = expand.textContent === "Expand all";
    for (const each of cases) each.element.open = open;
    expand.textContent = open ? "Collapse all" : "Expand all";
  });
  // Paper has no button for the rest.
  addEventListener("beforeprint", () => {
    const before = limit;
    setLimit(Infinity);
    addEventListener("afterprint", () => setLimit(before), { once: true });
  });
  document.querySelector(".controls").hidden = false;
  show();
})();
