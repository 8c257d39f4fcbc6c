// When the regions ran, above the curves of power and counters, on one axis that zooms and pans.
const [MOST_LANES, MOST_TRACKS, LANE, PANEL] = [16, 16, 20, 104];
const COLOURS = ["#3b82d6", "#e07b1a", "#2a9d6f", "#d6568f", "#8a6fdf", "#b59a12", "#22a5b8", "#d9534f"];
const someOf = (items) => items.filter((_, at) => at % Math.ceil(items.length / MOST_TRACKS) === 0);

// A lane's name may shrink to this share of its size. Then a kernel's loses its region and its start.
const SMALLEST_TEXT = 0.75;

function laneName(row, most) {
  const name = data.shortNames[row.name];
  if (!row.kernel || name.length <= most) return name;
  const own = name.replace(/ in [^<>]*$/, "");
  return own.length <= most ? own : `...${own.slice(3 - Math.floor(most))}`;
}

class TimelinePlot {
  constructor(section) {
    const { tracks, panels } = data.history;
    this.section = section;
    this.transform = d3.zoomIdentity;
    this.end = d3.max([...tracks, ...panels.flatMap((panel) => panel.curves)], (own) => own.ends.at(-1)) || 1e-6;
    section.hidden = !tracks.length && !panels.length;
    Object.assign(this, zoomable(section, (transform) => this.draw((this.transform = transform)), Math.max(this.end * 1e5, 100)));
    Object.assign(this.actions, { next: () => this.goToCall(1), previous: () => this.goToCall(-1) });
    const pan = (pixels) => () => this.svg.call(this.zoom.translateBy, pixels / this.transform.k, 0);
    const lane = (step) => () => choose(after(this.lanes, chosenRow(), step));
    Object.assign(this.keys, { ArrowLeft: pan(80), ArrowRight: pan(-80), ArrowUp: lane(-1), ArrowDown: lane(1), n: this.actions.next, p: this.actions.previous });
    this.svg.on("pointermove", (event) => this.point(...d3.pointer(event)));
    this.svg.on("click", (event) => this.laneAt(d3.pointer(event)[1]) && choose(this.laneAt(d3.pointer(event)[1])));
    find(".more", section).onclick = () => this.update((this.allLanes = !this.allLanes));
    const menu = find("select", section);
    menu.hidden = panels.length < 2;
    menu.append(element("option", {}, "Add or remove a curve"), ...panels.map((panel) => element("option", {}, panel.label)));
    menu.onchange = () => {
      const panel = panels[menu.selectedIndex - 1];
      panel.shown = !panel.shown;
      menu.selectedIndex = 0;
      this.update();
    };
  }

  laneAt(py) {
    return this.lanes[Math.floor(py / LANE)];
  }

  update() {
    if (this.section.hidden) return;
    const chosen = chosenRow();
    const wanted = state.view.rows.filter((row) => row.matches && tracksOf(row).length);
    const busy = (row) => (row.busy ??= tracksOf(row).flatMap((track) => track.busy).reduce((a, b) => a + b));
    const longest = new Set([...wanted].sort((a, b) => busy(b) - busy(a)).slice(0, this.allLanes ? Infinity : MOST_LANES));
    this.lanes = state.view.rows.filter((row) => longest.has(row));
    if (chosen && !longest.has(chosen) && tracksOf(chosen).length) this.lanes.push(chosen);
    this.panels = data.history.panels.filter((panel) => panel.shown && panel.curves.some(isInView));
    if (this.row !== chosen) [this.row, this.call] = [chosen, undefined];
    for (const button of this.section.querySelectorAll("[data-do=next], [data-do=previous]")) button.disabled = !this.lanes.includes(chosen);
    const more = find(".more", this.section);
    more.hidden = wanted.length <= MOST_LANES;
    more.textContent = this.allLanes ? `Show the ${MOST_LANES} longest` : `Show all ${wanted.length} lanes`;
    find(".note", this.section).textContent = this.notes(wanted.length - longest.size).filter(Boolean).join(" ");
    this.draw();
  }

  notes(lanesLeftOut) {
    const { tracks, panels, ranksLeftOut, aligned, counted } = data.history;
    const ranks = new Set(tracks.filter(isInView).map((track) => track.rank));
    return [
      tracks.length ? "A paler bar is a stretch that the region filled only in part." : "Add -m to mark the program's regions here.",
      tracks.length && counted && "Bars include the time that counting took, and the table leaves it out.",
      lanesLeftOut && `${plural(lanesLeftOut, "shorter region")} not drawn: choose one to see its lane.`,
      ranks.size > 1 && `A lane has a row for each rank${ranks.size > MOST_TRACKS ? `, of which up to ${MOST_TRACKS} are drawn` : ""}.`,
      ranks.has(null) && state.view.rank !== null && "One launcher measured all ranks, and these lanes are of all of them.",
      ranksLeftOut && `The page has no lanes of ${plural(ranksLeftOut, "rank")}: their own results have those.`,
      !aligned && "These results do not say when they began, so each rank starts at 0.",
      !panels.length && "Add ENERGY for power, or -t 10ms for counters over time.",
    ];
  }

  read(stretch, from, to) {
    const curvesOf = (panel) => panel.curves.filter((curve) => isInView(curve) && (!stretch || curve.rank === stretch.track.rank || curve.rank === null));
    const values = this.panels.map((panel) => describePanel(panel, curvesOf(panel), from, to));
    const what = stretch ? describeStretch(stretch) : `At ${rounded(from, "s", 6)}`;
    find(".readout", this.section).textContent = `${[what, ...values].join(". ")}.`;
  }

  point(px, py) {
    if (px < this.x.range()[0]) return;
    const [time, row] = [this.x.invert(px), this.laneAt(py)];
    const tracks = row ? someOf(tracksOf(row)) : [];
    const under = tracks.slice(Math.floor(((py % LANE) / LANE) * tracks.length)).slice(0, 1);
    this.svg.select(".cursor").attr("d", `M${px} 0V${this.bottom}`);
    this.read(stretchAt(under, time, this.x.invert(px + 3) - time), time, time);
  }

  // Zooms to the chosen region's next or previous call. After the last comes the first.
  goToCall(step, scroll = false) {
    const tracks = this.row ? tracksOf(this.row) : [];
    if (!tracks.length) return;
    const since = this.call ? this.call.track.starts[this.call.at] : -step * Infinity;
    const { track, at } = (this.call = stretchBeyond(tracks, since, step) ?? stretchBeyond(tracks, -step * Infinity, step));
    const [start, end] = [track.starts[at], track.ends[at]];
    this.svg.call(this.zoom.scaleTo, this.end / Math.max(5 * (end - start), 1e-5)).call(this.zoom.translateTo, this.whole((start + end) / 2), 0);
    this.read(this.call, start, end);
    if (scroll) this.svg.node().focus();
  }

  drawLanes(left, width) {
    let colour = 0;
    const area = this.svg.append("g");
    const barArea = clipped(this.svg, { left, right: width, top: 0, bottom: this.lanes.length * LANE });
    this.lanes.forEach((row, lane) => {
      const [top, kind, tracks] = [lane * LANE, row === this.row ? "chosen" : "", someOf(tracksOf(row))];
      const fill = row.children.some((child) => this.lanes.includes(child)) ? "var(--muted)" : COLOURS[colour++ % COLOURS.length];
      area.append("rect").attr("class", `lane ${kind}`).attr("y", top).attr("width", width).attr("height", LANE).attr("fill", "none");
      const name = laneName(row, (left - 6) / LETTER / SMALLEST_TEXT) + (state.view.severalGpus && row.gpu !== null ? ` (${row.gpu})` : "");
      const text = area.append("text").attr("class", kind).attr("x", left - 6).attr("y", top + 14).attr("text-anchor", "end").text(name);
      const needed = name.length * (kind ? BOLD_LETTER : LETTER) + 6;
      if (needed > left) text.attr("font-size", (12 * left) / needed);
      const height = (LANE - 4) / tracks.length;
      tracks.forEach((track, place) => {
        const paths = bars(track, this.x, top + 2 + place * height, height * (tracks.length > 1 ? 0.85 : 1));
        paths.forEach((path, pale) => barArea.append("path").attr("d", path).attr("shape-rendering", "crispEdges").style("fill", fill).attr("opacity", pale ? 0.45 : 1));
      });
    });
  }

  drawPanel(panel, box) {
    const curves = someOf(panel.curves.filter(isInView));
    const [least, most] = d3.extent(curves.flatMap((curve) => d3.extent(curve.values)));
    const y = d3.scaleLinear([Math.min(least ?? 0, 0), most || 1], [box.bottom - 1, box.top + 1]).nice(3);
    const axis = d3.axisLeft(y).ticks(3).tickSize(box.left - box.right).tickFormat((tick) => rounded(tick, panel.unit));
    this.svg.append("g").attr("class", "axis grid").attr("transform", `translate(${box.left})`).call(axis);
    const title = this.svg.append("text").attr("x", box.left).attr("y", box.top - 7).text(panel.label);
    const area = clipped(this.svg, box);
    for (const track of this.lanes.includes(this.row) ? someOf(tracksOf(this.row)) : []) {
      area.append("path").attr("d", bars(track, this.x, box.top, box.bottom - box.top)[0]).style("fill", "var(--chosen)");
    }
    curves.forEach((curve, at) => {
      const colour = curves.length > 1 ? COLOURS[at % COLOURS.length] : "var(--ink)";
      area.append("path").attr("class", "curve").attr("d", steps(curve, this.x, y)).style("stroke", colour);
      const name = curve.rank === null ? `GPU ${curve.gpu}` : `rank ${curve.rank}`;
      if (curves.length > 1 && curves.length <= COLOURS.length) title.append("tspan").attr("dx", 8).style("fill", colour).text(name);
    });
  }

  draw() {
    const width = widthOf(this.svg);
    const longest = d3.max(this.lanes, (row) => data.shortNames[row.name].length + 4 * state.view.severalGpus) ?? 0;
    const left = Math.min(Math.max(longest * BOLD_LETTER + 8, 74), width * 0.36);
    const lanes = this.lanes.length * LANE;
    this.bottom = lanes + this.panels.length * PANEL + 4;
    const extent = [[left, 0], [width - 8, this.bottom]];
    this.zoom.extent(extent).translateExtent(extent);
    this.whole = d3.scaleLinear([0, this.end], [left, width - 8]);
    this.x = this.transform.rescaleX(this.whole);
    this.svg.attr("height", this.bottom + 24).selectChildren().remove();
    if (lanes) this.drawLanes(left, width - 8);
    this.panels.forEach((panel, at) => this.drawPanel(panel, { left, right: width - 8, top: lanes + at * PANEL + 26, bottom: lanes + (at + 1) * PANEL }));
    const axis = d3.axisBottom(this.x).ticks((width - left) / 110).tickFormat((tick) => rounded(tick, "s", 8));
    this.svg.append("g").attr("class", "axis").attr("transform", `translate(0 ${this.bottom})`).call(axis);
    this.svg.append("path").attr("class", "cursor");
  }
}

const timeline = new TimelinePlot(find("#timeline"));
observers.push(() => timeline.update());
