// The links of a page that the service has made. A copy that was saved has nothing to link to.

function setUpNavigation({ link }) {
  if (!link) return;
  const isServed = location.protocol.startsWith("http");
  byId("service-links").hidden = !isServed;
  if (!isServed) return;
  // The request may have said "the last five minutes", which means another time tomorrow.
  history.replaceState(null, "", `?${link}${location.hash}`);
  // A step through time keeps the view.
  for (const step of byId("service-links").querySelectorAll("[rel]")) {
    step.addEventListener("click", () => (step.hash = hashFor({ ...stateFromUrl(), range: "" })));
  }
}

// Leads to a page of only this range. That reads each interval, and can be stepped through.
function offerRange({ link, startMs }, range) {
  const offer = byId("open-range");
  offer.hidden = !(link && range) || byId("service-links").hidden;
  if (offer.hidden) return;
  const query = new URLSearchParams(link);
  ["from", "to"].forEach((name, at) => query.set(name, new Date(startMs + range[at] / 1e6).toISOString()));
  offer.href = `?${query}`;
}
