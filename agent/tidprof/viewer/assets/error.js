// Starts the page that says why a request was refused.

document.title = `${byId("title").textContent} · tidprof`;
listenToThemeSwitch(() => {});
