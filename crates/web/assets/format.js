// Numbers and times for people.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

/** @type {(count: number) => string} */
export const number = (count) => (count < 10_000 ? count.toLocaleString("en") : compact.format(count));

/** @type {(usd: number) => string} */
export const dollars = (usd) => `$${usd.toFixed(usd > 0 && usd < 0.01 ? 3 : 2)}`;

/** In tokens where no price is known.
 * @type {(spent: Spend) => string} */
export const spend = ({ usd, tokens }) => (usd > 0 || !tokens ? dollars(usd) : `${compact.format(tokens)} tokens`);

/** @type {(seconds: number) => string} */
export const duration = (seconds) => {
  if (seconds < 60) return `${Math.round(seconds)}s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)}m`;
  return seconds < 48 * 3600 ? `${Math.round(seconds / 3600)}h` : `${Math.round(seconds / 86_400)}d`;
};

/** @type {(time: string) => string} */
export const ago = (time) => {
  const seconds = (Date.now() - Date.parse(time)) / 1000;
  return seconds < 60 ? "just now" : `${duration(seconds)} ago`;
};

/** @type {(text: string) => string} */
export const capital = (text) => text.replace(/^[a-z](?=[a-z]*[.,:;]?(\s|$))/, (letter) => letter.toUpperCase());

/** @type {(count: number, noun: string) => string} */
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @type {Record<Status, string>} */
export const STATUS = {
  ready: "Ready",
  waiting: "Waiting",
  working: "Working",
  review: "In review",
  done: "Done",
  parked: "Parked",
};
