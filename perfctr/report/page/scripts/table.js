const PAGE_ROWS = 100; // a browser takes a second to lay out a thousand

// A table of regions that can be sorted. Its rows are one tab stop, and the arrow keys move in it.
// A column has a `label`, a `cell` for each item, and an `order` that is undefined for no value.
class Table {
  constructor(section, arrange) {
    this.table = find("table", section);
    this.arrange = arrange; // puts the items in order, given how to compare two
    this.pager = element("p", { className: "tools pager" });
    this.table.parentNode.after(this.pager);
    this.table.addEventListener("keydown", (event) => this.move(event));
    this.table.addEventListener("focusin", ({ target }) => target.matches(":focus-visible") && target.scrollIntoView({ block: "nearest", inline: "nearest" }));
  }

  fill(columns) {
    this.columns = columns;
    this.lines = new Map();
    this.headings = columns.map((column) => {
      const note = column.note && element("small", {}, column.note);
      const button = element("button", { onclick: () => this.sortBy(column) }, element("span", {}, column.label), note);
      return element("th", { className: column.isText ? "text" : "", scope: "col" }, column.order ? button : column.label);
    });
    this.table.replaceChildren(element("thead", {}, element("tr", {}, this.headings)), element("tbody"));
    this.show();
  }

  sortBy(column) {
    this.rising = this.sortedBy === column.label ? !this.rising : Boolean(column.isText);
    this.sortedBy = column.label;
    this.show();
  }

  lineOf(item) {
    if (!this.lines.has(item)) {
      this.lines.set(item, element("tr", {}, this.columns.map((each) => each.cell(item))));
      for (const own of this.lines.get(item).querySelectorAll("a, button")) own.tabIndex = -1;
    }
    return this.lines.get(item);
  }

  // To the page that has that place.
  turn(place) {
    const [count, focused] = [this.items.length, document.activeElement];
    const first = Math.max(Math.floor(Math.min(place, count - 1) / PAGE_ROWS), 0) * PAGE_ROWS;
    const last = Math.min(first + PAGE_ROWS, count);
    this.first = first;
    this.table.tBodies[0].replaceChildren(...this.items.slice(first, last).map((item) => this.lineOf(item)));
    if (this.table.contains(focused)) focused.focus({ preventScroll: true });
    const button = (text, to) => element("button", { onclick: () => this.leaf(to) }, text);
    if (!this.pager.firstChild) this.pager.append(button("Previous", -1), button("Next", 1), element("span"));
    this.pager.lastChild.textContent = `Rows ${first + 1} to ${last} of ${count}`;
    this.pager.hidden = count <= PAGE_ROWS;
  }

  leaf(step) {
    this.turn(this.first + step * PAGE_ROWS);
    this.table.parentNode.scrollTop = 0;
    this.mark(this.chosen);
  }

  show(place = 0) {
    const column = this.columns.find((each) => each.label === this.sortedBy);
    const collator = new Intl.Collator(undefined, { numeric: true });
    const compare = (first, second) => {
      const [a, b] = [column?.order(first), column?.order(second)];
      if (a === undefined || b === undefined) return (a === undefined) - (b === undefined);
      return (column.isText ? collator.compare(a, b) : a - b) * (this.rising ? 1 : -1);
    };
    this.headings.forEach((heading, at) => {
      heading.ariaSort = this.columns[at] !== column ? null : this.rising ? "ascending" : "descending";
    });
    this.items = this.arrange(compare, column);
    this.turn(place);
    this.mark(this.chosen);
  }

  mark(item) {
    const place = item === this.chosen ? -1 : this.items.indexOf(item);
    if (place >= 0 && !this.lines.get(item)?.isConnected) this.turn(place);
    this.lines.get(this.chosen)?.classList.remove("chosen");
    this.chosen = item;
    for (const own of this.table.querySelectorAll("tbody [tabindex='0']")) own.tabIndex = -1;
    const line = this.lines.get(item);
    line?.classList.add("chosen");
    const stop = line?.isConnected ? line : this.table.tBodies[0].rows[0];
    for (const own of stop?.querySelectorAll("a") ?? []) own.tabIndex = 0;
    if (line?.isConnected) reveal(line, this.table.parentNode, this.table.tHead.offsetHeight);
  }

  move(event) {
    const line = event.target.closest("tbody tr");
    const next = { ArrowUp: line?.previousElementSibling, ArrowDown: line?.nextElementSibling }[event.key];
    const fold = line && find(".fold", line);
    if (next) {
      find("a", next).click();
      find("a", next).focus();
    } else if (fold && event.key === (fold.ariaExpanded === "true" ? "ArrowLeft" : "ArrowRight")) {
      fold.click();
    } else {
      return;
    }
    event.preventDefault();
  }
}

const textCell = (...children) => element("td", { className: "text" }, ...children);
const numberCell = (...children) => element("td", {}, ...children);
const nameCell = (...children) => element("th", { className: "text", scope: "row" }, element("div", { className: "name" }, ...children));
