// Adds dragging to zoom a timeline, the values under the pointer, and Ctrl-Enter in the SQL box.
// Every page works without this script.

const MIN_DRAG_PIXELS = 8;

/**
 * Returns the y of the point of an SVG path that is nearest to `x`, or `undefined` where the path has a gap.
 * @param {string} path
 * @param {number} x
 */
function heightAt(path, x) {
  const stretches = path.split("M").slice(1);
  const near = stretches
    .map((stretch) => stretch.split("L").map((pair) => pair.split(" ").map(Number.parseFloat)))
    .find((points) => points[0][0] - 2 <= x && x <= points[points.length - 1][0] + 2);
  return near?.reduce((best, point) => (Math.abs(point[0] - x) < Math.abs(best[0] - x) ? point : best))[1];
}

/**
 * Fills a chart's legend with each line's value at `share` of the width, from 0 to 1, or with its peak if there is none.
 * @param {HTMLElement} chart
 * @param {number | undefined} share
 */
function showValues(chart, share) {
  const bottom = Number(chart.dataset.bottom);
  const top = Number(chart.dataset.top);
  const paths = chart.querySelectorAll("path");
  chart.querySelectorAll("data").forEach((cell, index) => {
    const height = heightAt(paths[index].getAttribute("d") ?? "", (share ?? 0) * 1000);
    const value = height === undefined ? undefined : top - (height / 100) * (top - bottom);
    const text = value?.toLocaleString("en", { maximumSignificantDigits: 3 }).concat(chart.dataset.unit ?? "");
    cell.textContent = share === undefined ? cell.value : (text ?? "none");
  });
  chart.querySelector(".caption")?.replaceChildren(share === undefined ? "peak" : "here");
}

/**
 * Makes a timeline show a cursor under the pointer, and zoom to the period over which the pointer is dragged.
 * @param {HTMLElement} timeline
 */
function followPointer(timeline) {
  const rows = timeline.querySelector(".rows");
  const cursor = timeline.querySelector(".cursor");
  const axis = timeline.querySelector(".plot");
  const clock = timeline.querySelector("output");
  if (!(rows instanceof HTMLElement && cursor instanceof HTMLElement && axis && clock)) return;
  const from = Number(timeline.dataset.from);
  const to = Number(timeline.dataset.to);
  const charts = [...timeline.querySelectorAll("div.chart")].filter((chart) => chart instanceof HTMLElement);
  const shareAt = (/** @type {number} */ x) => {
    const box = axis.getBoundingClientRect();
    return (x - box.left) / box.width;
  };
  const timeAt = (/** @type {number} */ x) => Math.round(from + Math.min(1, Math.max(0, shareAt(x))) * (to - from));
  /** @type {number | undefined} */
  let dragStart;

  /** @param {number | undefined} pointer */
  const show = (pointer) => {
    const x = pointer !== undefined && (shareAt(pointer) >= 0 || dragStart !== undefined) ? pointer : undefined;
    cursor.hidden = x === undefined;
    clock.value = x === undefined ? "" : `${new Date(timeAt(x)).toISOString().slice(11, 23)} UTC`;
    for (const chart of charts) showValues(chart, x === undefined ? undefined : shareAt(x));
    if (x === undefined) return;
    cursor.style.left = `${Math.min(x, dragStart ?? x) - rows.getBoundingClientRect().left}px`;
    cursor.style.width = `${Math.abs(x - (dragStart ?? x))}px`;
  };
  rows.addEventListener("dragstart", (event) => event.preventDefault());
  rows.addEventListener("pointermove", (event) => show(event.clientX));
  rows.addEventListener("pointerleave", () => show(undefined));
  rows.addEventListener("pointerdown", (event) => {
    dragStart = event.button === 0 && shareAt(event.clientX) >= 0 ? event.clientX : undefined;
  });
  addEventListener("pointercancel", () => {
    dragStart = undefined;
  });
  addEventListener("pointerup", (event) => {
    const start = dragStart;
    dragStart = undefined;
    if (start === undefined || Math.abs(event.clientX - start) < MIN_DRAG_PIXELS) return;
    // A drag within one bar would otherwise count as a click on it.
    addEventListener("click", (click) => click.preventDefault(), { capture: true, once: true });
    const address = new URL(timeline.querySelector("a")?.href ?? location.href);
    address.searchParams.set("from", String(timeAt(Math.min(start, event.clientX))));
    address.searchParams.set("to", String(timeAt(Math.max(start, event.clientX))));
    location.assign(address);
  });
}

for (const timeline of document.querySelectorAll(".timeline")) {
  if (timeline instanceof HTMLElement) followPointer(timeline);
}
for (const box of document.querySelectorAll("textarea")) {
  box.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) box.form?.requestSubmit();
  });
}
