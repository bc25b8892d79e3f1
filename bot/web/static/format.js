// Formats numbers, durations, timestamps and decisions.

export const DECISIONS = {
  answer: { label: "Answered", tone: "good" },
  no_answer: { label: "No answer", tone: "plain" },
  approval: { label: "Needs approval", tone: "info" },
  escalate: { label: "Handed over", tone: "warn" },
  block: { label: "Blocked", tone: "bad" },
};

export const formatCount = (number) => number.toLocaleString("en");
export const formatCompact = (number) => number.toLocaleString("en", { notation: "compact" });
export const formatPlural = (number, noun) =>
  `${formatCount(number)} ${noun}${number === 1 ? "" : "s"}`;
export const capitalizeText = (text) => text[0].toUpperCase() + text.slice(1);

export function formatDollars(amount) {
  return `$${amount.toFixed(amount > 0 && amount < 0.1 ? 4 : 2)}`;
}

export function formatDuration(seconds) {
  if (seconds === null) return "–";
  if (seconds > 0 && seconds < 0.001) return "<1 ms";
  return seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`;
}

export function formatTimestamp(seconds) {
  const options = { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" };
  return new Date(seconds * 1000).toLocaleString(undefined, options);
}
