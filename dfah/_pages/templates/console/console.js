// Keeps the parts marked `data-live` up to date. Every page also works without this script.
(() => {
  const EVERY_MS = 2000;
  const offline = document.getElementById("offline");
  const links = (part) => [...part.querySelectorAll("a[href]")];

  function replace(part, fresh) {
    const selection = getSelection();
    if (part.isEqualNode(fresh) || (!selection.isCollapsed && selection.containsNode(part, true))) return;
    // The keyboard stays on its link, and a table stays where it was scrolled to.
    const href = part.contains(document.activeElement) && document.activeElement.getAttribute("href");
    const left = part.querySelector(".scroll")?.scrollLeft ?? 0;
    part.replaceWith(fresh);
    fresh.querySelector(".scroll")?.scrollTo(left, 0);
    links(fresh).find((each) => each.getAttribute("href") === href)?.focus({ preventScroll: true });
  }

  async function refresh() {
    for (const part of document.querySelectorAll("[data-live]")) {
      const response = await fetch(part.dataset.live || location.href);
      if (response.status >= 500) throw new Error(response.statusText);
      const fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById(part.id);
      // What was waited for has come, or the run or the session is gone.
      if (!fresh?.hasAttribute("data-live")) return location.reload();
      replace(part, fresh);
    }
  }

  async function tick() {
    if (!document.hidden) offline.hidden = await refresh().then(() => true, () => false);
    setTimeout(tick, EVERY_MS);
  }

  if (document.querySelector("[data-live]")) setTimeout(tick, EVERY_MS);

  for (const form of document.querySelectorAll("form[method=get]")) {
    // A short address is easier to share.
    form.addEventListener("formdata", ({ formData }) => {
      for (const [name, value] of [...formData]) if (!value) formData.delete(name);
    });
    // After Back, a browser would show what was last typed above a list that does not match it.
    addEventListener("pageshow", () => form.reset());
  }
})();
