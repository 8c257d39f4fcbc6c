// The choice of a rank, and each region's spread over the ranks or GPUs.
const STRIP_WIDTH = 120;
const member = data.views.length > 1 ? "rank" : "GPU";
const imbalanceOf = (spread) => (spread.mean ? spread.times.at(-1) / spread.mean - 1 : undefined);
const widestSpread = d3.max(data.spreads, (own) => Math.max(imbalanceOf(own), 1 - own.times[0] / own.mean)) || 1;

function strip({ times, mean }) {
  const x = d3.scaleLinear([-widestSpread, widestSpread], [4, STRIP_WIDTH - 4]);
  const cell = numberCell();
  const svg = d3.select(cell).append("svg").attr("width", STRIP_WIDTH).attr("height", 18).attr("aria-hidden", true);
  svg.append("path").attr("d", `M${x(0)} 0v18`).attr("class", "cursor");
  for (const [kind, own] of [["memory", times.slice(0, -1)], ["compute", times.slice(-1)]]) {
    const dots = own.map((time) => `M${x(mean ? time / mean - 1 : 0).toFixed(1)} 9h0`).join("");
    svg.append("path").attr("d", dots).attr("style", `stroke: var(--${kind}); stroke-width: 7; stroke-linecap: round; opacity: .8`);
  }
  return cell;
}

function spreadColumns() {
  const rows = new Map(data.views[0].rows.map((row) => [row.name, row]));
  const label = ({ name }) => (rows.get(name)?.kernel || !rows.has(name) ? data.shortNames[name] : rows.get(name).label);
  const name = (own) => nameCell(Object.assign(link({ name: own.name }, wrapping(label(own))), { title: data.names[own.name] }));
  const time = (text, of) => ({ label: text, order: of, cell: (own) => numberCell(rounded(of(own), "s")) });
  const slowest = (own) => link(own.rank === null ? { name: own.name, gpu: own.gpu } : { name: own.name, view: viewOf(own.rank) }, `${own.rank ?? own.gpu}`);
  return [
    { label: "Region", isText: true, order: (own) => data.names[own.name], cell: name },
    { label: `Slowest ${member}`, order: (own) => own.rank ?? own.gpu, cell: (own) => numberCell(slowest(own)) },
    { label: "Imbalance", order: imbalanceOf, cell: (own) => numberCell(own.mean ? percent(imbalanceOf(own)) : "") },
    { label: "By", isText: true, order: (own) => own.clock, cell: (own) => textCell(own.clock) },
    time("Min", (own) => own.times[0]),
    time("Mean", (own) => own.mean),
    time("Max", (own) => own.times.at(-1)),
    { label: `${member === "rank" ? "Ranks" : "GPUs"}`, order: (own) => own.count, cell: (own) => numberCell(own.count) },
    { label: "Spread", cell: strip },
  ];
}

function arrangeSpreads(compare) {
  const hidden = new Set(state.view.rows.filter((row) => !row.matches).map((row) => row.name));
  const longest = (a, b) => b.times.at(-1) - a.times.at(-1);
  return data.spreads.filter((own) => !hidden.has(own.name)).sort(longest).sort(compare);
}

if (data.spreads.length) {
  const table = new Table(find("#spread"), arrangeSpreads);
  find("#spread").hidden = false;
  find("#spread h2").textContent = `Spread over ${member}s`;
  observers.push((rowsChanged) => {
    if (!table.lines) table.fill(spreadColumns());
    else if (rowsChanged) table.show();
    table.mark(data.spreads.find((own) => own.name === state.name));
  });
}

const rankMenu = find("#rank");
rankMenu.hidden = data.views.length < 2;
rankMenu.append(...data.views.map(({ rank }) => element("option", {}, rank === null ? "All ranks" : `Rank ${rank}`)));
rankMenu.onchange = () => change({ view: data.views[rankMenu.selectedIndex] });
observers.push(() => (rankMenu.selectedIndex = data.views.indexOf(state.view)));
find("#straggler")?.addEventListener("click", ({ target }) => {
  const { rank, name } = JSON.parse(target.dataset.choice);
  change({ name, view: viewOf(rank) });
});
