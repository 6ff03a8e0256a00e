// Charts of what has landed, how fast, and at what cost.

import { get } from "./api.js";
import { chart } from "./chart.js";
import { h } from "./dom.js";
import { dollars, duration, number, spend } from "./format.js";
import { empty, header } from "./parts.js";

const SPANS = [7, 30, 90];

/** @type {(name: string, value: string, note: string) => Tree} */
const figure = (name, value, note) =>
  h("div.figure", {}, h("span.quiet", {}, name), h("strong", {}, value), h("span.quiet", {}, note));

/** @type {(insights: Insights) => Tree} */
const sheet = ({ days, total, budget }) => {
  const points = (/** @type {(day: Tally) => number | null} */ of) =>
    days.map((day) => ({ date: day.date, value: of(day) }));
  const [measure, format] =
    total.spent.usd > 0 ? /** @type {const} */ (["usd", dollars]) : /** @type {const} */ (["tokens", number]);
  const [today, slowest] = [
    days[days.length - 1].spent[measure],
    Math.max(...days.map((day) => day.median_seconds ?? 0)),
  ];
  const each = total.landed
    ? `${spend({ usd: total.spent.usd / total.landed, tokens: total.spent.tokens / total.landed })} for each that landed`
    : "Nothing has landed";
  const unit = [86_400, 3600, 60].find((it) => slowest >= 2 * it) ?? 1;
  return h(
    "div.sheet.insights",
    { key: "sheet", tabindex: 0 },
    figure("Landed", number(total.landed), `${(total.landed / days.length).toFixed(1)} a day`),
    figure(
      "Time to land",
      total.median_seconds === null ? "–" : duration(total.median_seconds),
      "Median, from the first claim",
    ),
    figure("Spent", spend(total.spent), each),
    figure("Spent today", format(today), `One run may spend ${format(budget[measure])}`),
    chart({ title: "Tasks landed", points: points((day) => day.landed), format: number }),
    chart({ title: "Time to land", points: points((day) => day.median_seconds), format: duration, unit }),
    chart({
      title: measure === "usd" ? "Spend" : "Tokens",
      points: points((day) => day.spent[measure]),
      format,
      limit: budget[measure],
    }),
  );
};

/** @type {(query: URLSearchParams) => Page} */
export const insights = (query) => {
  const days = SPANS.find((span) => String(span) === query.get("days")) ?? 30;
  /** @type {Insights} */
  let shown;
  const choice = (/** @type {number} */ span) =>
    h(
      "a",
      { id: `days-${span}`, href: `#/insights?days=${span}`, "aria-current": span === days && "page" },
      `${span} days`,
    );
  return {
    load: async () => {
      shown = await get("insights", { days, offset: -new Date().getTimezoneOffset() });
    },
    title: () => "Insights",
    view: () => [
      header(h("h1", {}, "Insights"), h("nav.pills", { "aria-label": "Period" }, SPANS.map(choice))),
      shown.total.landed || shown.total.spent.tokens
        ? sheet(shown)
        : empty("insights", "Nothing to chart yet", `No agent has worked on a task in these ${days} days.`),
    ],
  };
};
