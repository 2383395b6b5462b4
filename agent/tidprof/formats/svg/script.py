"""The style and script inside every SVG. The picture is complete without the script."""

STYLE = """
.flame text { font: 12px monospace; fill: #1c2330; pointer-events: none; white-space: pre }
.flame .heading { font: bold 15px sans-serif }
.flame .caption { font: 12px sans-serif }
.flame .cut text { fill: #fff }
.flame .box:hover rect { stroke: #1c2330 }
.flame.live .box { cursor: pointer }
"""

SCRIPT = """
const picture = document.querySelector("svg.flame");
const [margin, fullWidth, letter] = picture.dataset.sizes.split(" ").map(Number);
const boxes = [...picture.querySelectorAll(".box")].map((group) => {
  const [depth, left, width] = group.dataset.at.split(" ").map(Number);
  const [title, rect, text] = group.children;
  return { group, rect, text, depth, left, width, name: title.textContent.split("\\n")[0] };
});

function zoom(focus) {
  for (const box of boxes) {
    const left = Math.max(box.left, focus.left);
    const overlap = Math.min(box.left + box.width, focus.left + focus.width) - left;
    const isShown = overlap > Math.min(box.width, focus.width) / 2;
    box.group.style.display = isShown ? "" : "none";
    if (!isShown) continue;
    const x = margin + ((left - focus.left) / focus.width) * fullWidth;
    const width = (overlap / focus.width) * fullWidth;
    const room = Math.floor(width / letter) - 1;
    box.rect.setAttribute("x", x);
    box.rect.setAttribute("width", width > 2 ? width - 1 : width);
    box.text.setAttribute("x", x + 3);
    box.text.textContent =
      box.name.length <= room ? box.name : room < 3 ? "" : box.name.slice(0, room - 1) + "…";
  }
}

for (const box of boxes) box.group.addEventListener("click", () => zoom(box));
addEventListener("keydown", (event) => event.key === "Escape" && zoom(boxes[0]));
picture.classList.add("live");
"""
