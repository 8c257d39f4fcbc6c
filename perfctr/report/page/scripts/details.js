// All about the chosen region: its verdict, calls and headline values, and then each group's.
const OVER_RANKS = ["Sum", "Mean", "Min", "Max"];
const MOST_KERNELS = 5;

function headlineValues(row) {
  const pair = (label, ...value) => element("div", {}, element("dt", {}, label), element("dd", {}, ...value));
  const merged = (word) => (row.members && word ? `, ${word} over the ranks` : "");
  const values = data.headline.filter((at) => row.values[at]).map((at) => {
    const [{ label, unit, merged: word }, value] = [data.keys[at], row.values[at]];
    return pair(wrapping(label + merged(word)), amount(value[0], unit, 4), element("small", {}, interval(value, unit)));
  });
  return element("dl", {}, pair(`Calls${merged("sum")}`, row.calls.toLocaleString("en")), values);
}

function valueLine(row, at, notes) {
  const [{ key, label, unit }, value] = [data.keys[at], row.values[at]];
  const reason = reasonOf(value);
  if (reason && !notes.includes(reason)) notes.push(reason);
  const mark = reason ? ` [${notes.indexOf(reason) + 1}]` : "";
  const counted = value[3] === undefined ? "" : `, ${percent(value[3])} counted`;
  const quality = value[0] === null ? "unavailable" : (interval(value, unit) || "exact") + counted;
  const name = (...asides) => element("th", { className: "text", scope: "row" }, wrapping(label), ...asides);
  const small = (text) => element("small", {}, wrapping(text));
  if (row.members) {
    const cells = (row.overRanks[at] ?? []).map((each, place) => numberCell(each === null && !place ? "" : amount(each, unit)));
    return element("tr", { title: key }, name(small(quality + mark)), cells);
  }
  return element("tr", {}, name(key !== label && small(key)), numberCell(amount(value[0], unit, 5), small(quality + mark)));
}

function groupTables(row) {
  const [groups, notes] = [new Map(), []];
  for (const at of Object.keys(row.values)) groups.set(data.keys[at].group, [...(groups.get(data.keys[at].group) ?? []), at]);
  const last = ([name]) => name === "Counters";
  const tables = [...groups].sort((a, b) => last(a) - last(b)).flatMap(([name, keys]) => {
    const heading = row.members && element("thead", {}, element("tr", {}, ["", ...OVER_RANKS].map((word) => element("th", {}, word))));
    const lines = keys.map((at) => valueLine(row, at, notes));
    return [element("h3", {}, name), element("table", {}, heading, element("tbody", {}, lines))];
  });
  return [...tables, ...notes.map((note, at) => element("p", { className: "note" }, `[${at + 1}] ${note}.`))];
}

// The first cell of each row names it.
function traceTables(row) {
  const line = (cells, isHeading) =>
    element("tr", {}, cells.map((at, place) => element(isHeading || !place ? "th" : "td", { className: place ? "" : "text" }, wrapping(data.texts[at]))));
  return (row.tables ?? []).flatMap(([title, [heading, ...rows]]) => {
    const table = element("table", {}, element("thead", {}, line(heading, true)), element("tbody", {}, rows.map((cells) => line(cells))));
    return [element("h3", {}, title), element("div", { className: "scroll traced", tabIndex: 0, role: "group", ariaLabel: title }, table)];
  });
}

function kernelLinks(row) {
  const kernels = row.children.filter((child) => child.kernel);
  const rest = kernels.length - MOST_KERNELS;
  const seconds = data.keys.findIndex(({ key }) => key === "gpu_time");
  const line = (kernel) =>
    element("tr", {}, element("th", { className: "text" }, linkTo(kernel, kernel.label)), numberCell(amount(kernel.values[seconds]?.[0], "s")));
  return kernels.length === 0 ? [] : [
    element("h3", {}, "Kernels"),
    element("table", {}, element("tbody", {}, kernels.slice(0, MOST_KERNELS).map(line))),
    rest > 0 && element("p", { className: "note" }, `The table of regions has ${rest} more.`),
  ];
}

function detailsOf(row) {
  const close = element("button", {}, "Close");
  close.onclick = (event) => event.detail < 2 && choose(null); // a double-click may have opened it
  const { rank, host } = state.view;
  const whose = row.members ? `Over ${plural(row.members, "rank")}` : rank !== null && `Rank ${rank}${host && `, on ${host}`}`;
  const verdict = row.verdict && data.texts[row.verdict.sentence];
  const gain = row.verdict?.gainText ? ` It could gain ${row.verdict.gainText}.` : "";
  const jump = element("button", { onclick: () => timeline.goToCall(1, true) }, "Find its calls");
  return [
    element("header", {}, element("h2", {}, wrapping(titleOf(row))), close),
    whose && element("p", { className: "note" }, whose),
    verdict && element("p", {}, element("i", { className: boundClass(row.verdict) }), prose(`${verdict[0].toUpperCase()}${verdict.slice(1)}.${gain}`)),
    headlineValues(row),
    tracksOf(row).length > 0 && jump,
    rank !== null && data.briefRanks && element("p", { className: "note" }, "The job is large, so a rank's other values are only in the .json."),
    ...traceTables(row),
    ...kernelLinks(row),
    ...groupTables(row),
  ].filter(Boolean);
}

let described;
observers.push((rowsChanged) => {
  const [row, panel] = [chosenRow(), find("#details")];
  if (row === described && (row || !rowsChanged)) return;
  described = row;
  const absent = state.name === null ? "Choose a region to see its verdict and all of its values." : "This rank did not run that region.";
  panel.classList.toggle("empty", !row);
  panel.replaceChildren(...(row ? detailsOf(row) : [element("p", { className: "note" }, absent)]));
});
