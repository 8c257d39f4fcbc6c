// The tree of regions, and the ranking by the time to gain.
const FIRST_OF_THE_RANKING = 5;
const GAIN = "Could gain";
const boundClass = (verdict) => (["memory", "compute", "latency", "launches", "waiting", "copies", "page faults"].includes(verdict?.bound) ? verdict.bound.replace(" ", "-") : "other");

function valueCell(value, unit) {
  if (!value) return numberCell();
  const [doubt, title] = [interval(value, unit), reasonOf(value)];
  const cell = numberCell(amount(value[0], unit), doubt && element("small", {}, doubt));
  return title ? Object.assign(cell, { title, className: "noted" }) : cell;
}

function regionName(row) {
  const name = Object.assign(linkTo(row, row.label), { title: data.names[row.name] });
  name.classList.toggle("kernel", row.kernel);
  const kernels = row.children.filter((child) => child.kernel).length;
  const fold = (part, properties) => foldButton(row, part, properties, () => regionTable.rearrange());
  const cell = nameCell(
    row.children.length > kernels && fold("regions", { className: "fold", ariaLabel: "Fold" }),
    name,
    kernels > 0 && fold("kernels", { className: "kernels", textContent: plural(kernels, "kernel") }),
  );
  cell.style.setProperty("--depth", Math.min(row.depth, 12));
  return cell;
}

function verdictCell({ verdict }) {
  if (!verdict) return textCell();
  const dot = verdict.bound && element("i", { className: boundClass(verdict) });
  const share = verdict.share !== null && element("small", {}, `${Math.round(100 * verdict.share)}% of it`);
  return Object.assign(textCell(dot, verdict.word, share), { title: data.texts[verdict.sentence] });
}

function regionColumns() {
  const merged = (word) => isJob() && word;
  const values = data.columns.map((at) => ({
    label: data.keys[at].label,
    note: merged(data.keys[at].merged),
    order: (row) => row.values[at]?.[0] ?? undefined,
    cell: (row) => valueCell(row.values[at], data.keys[at].unit),
  }));
  const gain = ({ verdict, place }) =>
    verdict?.gain == null ? numberCell() : numberCell(rounded(verdict.gain, "s"), element("small", {}, `no. ${place}`));
  const judged = state.view.rows.some((row) => row.verdict);
  return [
    { label: "Region", isText: true, order: (row) => data.names[row.name], cell: regionName },
    state.view.severalGpus && { label: "GPU", order: (row) => row.gpu ?? undefined, cell: (row) => numberCell(row.gpu) },
    judged && { label: GAIN, note: merged("sum"), order: (row) => (row.place ? -row.place : undefined), cell: gain },
    judged && { label: "Bound by", isText: true, order: (row) => row.verdict?.word, cell: verdictCell },
    { label: "Calls", note: merged("sum"), order: (row) => row.calls, cell: (row) => numberCell(row.calls) },
    ...values,
  ].filter(Boolean);
}

const leadsToMatch = (row) => row.matches || row.children.some(leadsToMatch);

// Siblings are sorted among themselves, except by gain, which gives the ranking's order.
// A match shows the regions around it too.
function arrangeRegions(compare, column) {
  const flat = column?.label === GAIN;
  find("#regions").classList.toggle("flat", flat);
  if (flat) return state.view.rows.filter((row) => row.matches).sort(compare);
  const place = (row) => {
    const inside = openChildren(row).sort(compare).flatMap(place);
    return leadsToMatch(row) ? [row, ...inside] : [];
  };
  return state.view.rows.filter((row) => !row.parent).sort(compare).flatMap(place);
}

const regionTable = new Table(find("#regions"), arrangeRegions);

function regionsNote() {
  const { rows, leftOut } = state.view;
  if (!rows.length) return "Nothing was measured.";
  if (!rows.some((row) => row.matches)) return `No region's name has "${state.filter.trim()}" in it.`;
  const more = leftOut ? ` ${plural(leftOut, "shorter region")} left out: the .json and .csv formats have all.` : "";
  return `A heading sorts, and a name shows all of its values. ± is a 95% interval.${more}`;
}

let tableView;
observers.push((rowsChanged) => {
  const chosen = chosenRow();
  if (rowsChanged) openForFilter();
  if (tableView !== state.view) regionTable.fill(regionColumns());
  else if (rowsChanged) regionTable.show();
  tableView = state.view;
  if (chosen !== regionTable.chosen && unfoldTo(chosen)) regionTable.rearrange();
  regionTable.mark(chosen);
  find("#regions .note").textContent = regionsNote();
});

const ranking = { whole: false, items: new Map() };

function showRanking(rowsChanged = false) {
  const ranked = state.view.rows.filter((row) => row.place).sort((a, b) => a.place - b.place);
  const [matching, chosen] = [ranked.filter((row) => row.matches), chosenRow()];
  // The chosen one takes the last place, so that what lies below does not move under the pointer.
  const first = FIRST_OF_THE_RANKING - (matching.indexOf(chosen) >= FIRST_OF_THE_RANKING);
  const shown = matching.filter((row, at) => ranking.whole || at < first || row === chosen);
  const item = (row) => {
    const { gainText, sentence } = row.verdict;
    const words = prose(`${gainText && `, ${gainText}`}: ${data.texts[sentence]}.`);
    return element("li", { value: row.place }, linkTo(row, data.shortNames[row.name] + gpuOf(row)), words);
  };
  const [list, more] = [find("#verdicts ol"), find("#verdicts .more")];
  if (shown.length !== ranking.items.size || shown.some((row) => !ranking.items.has(row))) {
    ranking.items = new Map(shown.map((row) => [row, ranking.items.get(row) ?? item(row)]));
    const focused = document.activeElement;
    list.replaceChildren(...ranking.items.values());
    if (list.contains(focused)) focused.focus({ preventScroll: true });
  }
  for (const [row, own] of ranking.items) own.classList.toggle("chosen", row === chosen);
  if (rowsChanged) list.scrollTop = 0;
  else if (ranking.items.has(chosen)) reveal(ranking.items.get(chosen), list);
  more.hidden = matching.length <= FIRST_OF_THE_RANKING;
  more.textContent = ranking.whole ? `Show the first ${FIRST_OF_THE_RANKING}` : `Show all ${matching.length}`;
  find("#verdicts").hidden = !matching.length;
  find("#verdicts h2").textContent = `Where time could be gained${isJob() ? ", summed over the ranks" : ""}`;
}

find("#verdicts .more").onclick = () => {
  ranking.whole = !ranking.whole;
  showRanking();
};
observers.push(showRanking);
