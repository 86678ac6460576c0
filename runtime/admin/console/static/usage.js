// Usage by day, as stacked bars.

import { faint, h, number } from "./dom.js";
import { card, menu } from "./parts.js";

// The rest share the last colour.
const COLOURS = 6;
const chosen = { by: "chat", metric: "tokens" };
const sum = (rows) => rows.reduce((total, row) => total + row[chosen.metric], 0);
const figure = (amount) => (chosen.metric === "usd" ? `$${amount.toFixed(2)}` : number(amount));

export function usage({ days, rows }, redraw) {
  const byName = [...Map.groupBy(rows, (row) => row[chosen.by]).values()].sort((a, b) => sum(b) - sum(a));
  const series = byName.slice(0, COLOURS).map((its) => ({ name: its[0][`${chosen.by}_name`], rows: its }));
  if (byName.length > COLOURS) series.push({ name: `${byName.length - COLOURS} others`, rows: byName.slice(COLOURS).flat() });
  const on = (day, some) => sum(some.filter((row) => row.day === day));
  const most = Math.max(...days.map((day) => on(day, rows)));
  const bar = (day) =>
    series.map(({ name, rows: its }, colour) => {
      const amount = on(day, its);
      const piece = amount && h(`div.series${colour}`, { title: `${day}, ${name}: ${figure(amount)}` });
      if (piece) piece.style.height = `${(100 * amount) / most}%`;
      return piece;
    });
  const unpriced = chosen.metric === "usd" && rows.some((row) => row.tokens > row.priced_tokens);
  return card(
    "Usage",
    `the last ${days.length} days, in UTC`,
    h(
      "div.row",
      menu("Figure", chosen, "metric", { tokens: "Tokens", turns: "Turns", usd: "Money" }, redraw),
      menu("Split", chosen, "by", { chat: "By chat", person: "By person" }, redraw),
      h("span.faint.small.end", `at most ${figure(most)} a day`),
    ),
    h("div.chart", { role: "img", ariaLabel: `${chosen.metric} by day` }, days.map((day) => h("div", bar(day)))),
    h("div.row.apart", faint(days[0]), faint(days.at(-1))),
    unpriced && h("p.note.small", "Hermes has no price for some of these tokens, so their cost is unknown and left out."),
    h("ul.items", series.map(({ name, rows: its }, colour) => h("li", h("div.row", h(`span.swatch.series${colour}`), h("span.said", name), h("span.end", figure(sum(its))))))),
  );
}
