// Starts the page.

const data = JSON.parse(byId("data").textContent);
// Set in the URL, so that it can be switched off again like any other part of the state.
if (data.allFrames && !location.hash) stateToUrl({ ...DEFAULT_STATE, allFrames: true }, null, true);
if (data.sizes) document.body.dataset.compares = "yes";
setUpNavigation(data);
showQualityLine(data);
const profile = await loadProfile(data);
showHeader(data, profile.groups);
const explorer = profile.rows.ns.length ? new Explorer(data, profile) : showEmpty(data);
listenToKeys(explorer);
byId("page-buttons").hidden = !explorer;
// A canvas has no elements, so this is how a program that drives the page finds a frame.
window.tidprof = { frames: () => explorer?.graph.frames() ?? [] };
document.body.removeAttribute("aria-busy");
