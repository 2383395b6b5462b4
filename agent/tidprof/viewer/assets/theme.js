// Dark or light. A page starts in the system's theme, and a choice is kept after the URL's "#".

const SYSTEM_IS_DARK = matchMedia("(prefers-color-scheme: dark)");

function theme() {
  return document.documentElement.dataset.theme;
}

function chosenTheme() {
  return new URLSearchParams(location.hash.slice(1)).get("theme") ?? "";
}

function otherTheme() {
  return theme() === "dark" ? "light" : "dark";
}

function applyTheme(chosen) {
  const isDark = chosen === "dark" || (chosen !== "light" && SYSTEM_IS_DARK.matches);
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  byId("theme").textContent = isDark ? "Light" : "Dark";
}

// The address of another of the service's pages, in the theme that was chosen here.
function inChosenTheme(address) {
  const url = new URL(address, location.href);
  if (chosenTheme() && !url.hash.includes("theme=")) {
    url.hash += `${url.hash ? "&" : ""}${new URLSearchParams({ theme: chosenTheme() })}`;
  }
  return url.href;
}

applyTheme(chosenTheme());
addEventListener("click", ({ target }) => {
  const link = target.closest("a[href]");
  if (link) link.href = inChosenTheme(link.href);
});
addEventListener("submit", ({ target }) => (target.action = inChosenTheme(target.action)));
