// What the service's plain pages share: the switch of the theme.

function listenToThemeSwitch(repaint) {
  const update = () => {
    applyTheme(chosenTheme());
    repaint();
  };
  byId("theme").addEventListener("click", () => {
    history.replaceState(history.state, "", `#theme=${otherTheme()}`);
    update();
  });
  addEventListener("keydown", ({ key, target, ctrlKey, metaKey, altKey }) => {
    if (key === "d" && !(ctrlKey || metaKey || altKey || target.matches("input, select"))) byId("theme").click();
  });
  SYSTEM_IS_DARK.addEventListener("change", update);
}
