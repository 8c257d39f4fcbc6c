const filter = find("#filter");
filter.oninput = () => change({ filter: filter.value });
observers.push(() => filter.value === state.filter || (filter.value = state.filter));
document.addEventListener("keydown", (event) => event.key === "Escape" && event.target !== filter && choose(null));
addEventListener("hashchange", readAddress);
readAddress();
let drawnWidth = find("nav").clientWidth;
new ResizeObserver(([{ target }]) => {
  if (target.clientWidth !== drawnWidth) [roofline, timeline].forEach((plot) => plot.update());
  drawnWidth = target.clientWidth;
}).observe(find("nav"));
