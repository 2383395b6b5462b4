// The box that follows the pointer.

const TOOLTIP_GAP = 14;

function showTooltip(parts, pointer) {
  const tooltip = byId("tooltip");
  // A finger is there to scroll or to choose, and would cover it.
  tooltip.hidden = !parts || pointer.pointerType === "touch";
  if (tooltip.hidden) return;
  tooltip.replaceChildren(...parts);
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const below = pointer.clientY + TOOLTIP_GAP;
  const top = below + height <= innerHeight ? below : pointer.clientY - TOOLTIP_GAP - height;
  const left = Math.min(pointer.clientX + TOOLTIP_GAP, innerWidth - TOOLTIP_GAP - width);
  tooltip.style.top = `${Math.max(top, 0)}px`;
  tooltip.style.left = `${Math.max(left, 0)}px`;
}
