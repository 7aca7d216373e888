// Filters the cases of a comparison that is a file. The address holds the case and the filter.
(() => {
  const section = document.getElementById("changed");
  const form = section.querySelector("form");
  if (!form) return;
  const rows = [...section.querySelectorAll("[data-case]")].map((element) => ({ ...JSON.parse(element.dataset.case), element }));
  const read = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

  function draw() {
    const { q = "", figure = "", case: id } = read();
    if (form.q.value !== q) form.q.value = q;
    form.figure.value = figure;
    const query = q.trim().toLowerCase();
    const found = rows.filter((row) => (!figure || row.figures.includes(figure)) && `${row.id}\n${row.task}`.toLowerCase().includes(query));
    for (const row of rows) {
      row.element.hidden = row.id !== id && !found.includes(row);
      row.element.classList.toggle("chosen", row.id === id);
    }
    const chosen = rows.find((row) => row.id === id);
    const filter = [figure && `moved in ${form.figure.selectedOptions[0]?.text ?? figure}`, q && `matching “${q}”`].filter(Boolean);
    const absent = (id && !chosen) || (q && !found.length) ? " A case that is not here did not move, is not paired, or had no room." : "";
    document.getElementById("shown").textContent = `${found.length} case${found.length === 1 ? "" : "s"}${filter.length ? `: ${filter.join("; ")}` : ""}.${absent}`;
    return chosen?.element;
  }

  function arrive() {
    const target = draw() ?? section;
    if (!location.hash.includes("=")) return;
    target.scrollIntoView({ block: target === section ? "start" : "center" });
    target.focus({ preventScroll: true });
  }

  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target }) => {
    const fields = [...new FormData(form)].filter(([, value]) => value);
    // A search is one step back, however many keys it took.
    history[target.name === "q" && read().q ? "replaceState" : "pushState"](null, "", `#${new URLSearchParams(fields)}`);
    draw();
  });
  addEventListener("hashchange", arrive);
  form.hidden = false;
  arrive();
})();
