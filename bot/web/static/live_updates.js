// Refreshes views from a single stream of change notifications.

import { readServerEvents, sendRequest } from "./api.js";

const RETRY_MS = 2000;
const changes = new EventTarget();

/** Runs until `signal` aborts. Hidden tabs disconnect: browsers allow 6 connections per origin. */
export function subscribeToChanges(signal) {
  let controller;
  const restartStream = () => {
    controller?.abort();
    controller = new AbortController();
    if (!document.hidden) dispatchChanges(AbortSignal.any([signal, controller.signal]));
  };
  document.addEventListener("visibilitychange", restartStream, { signal });
  restartStream();
}

async function dispatchChanges(signal) {
  while (!signal.aborted) {
    try {
      for await (const change of readServerEvents(
        await sendRequest("GET", "/api/events", { signal }),
      )) {
        document.body.classList.remove("offline");
        // A keep-alive refreshes every view, in case a notification was missed.
        changes.dispatchEvent(new CustomEvent("change", { detail: change?.conversations }));
      }
    } catch (error) {
      if (!signal.aborted && !error.status) document.body.classList.add("offline");
    }
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

/**
 * Calls `loadView` when a chat that satisfies `isRelevant` changes, and every `intervalMs` if set.
 * Returns a function that triggers a call. Calls are serialized, so a stale response cannot
 * overwrite a newer one.
 */
export function refreshOnChange(loadView, signal, { isRelevant = () => true, intervalMs } = {}) {
  let running = Promise.resolve();
  let queued = null;
  const refreshView = () => {
    queued ??= running.then(() => {
      queued = null;
      return signal.aborted ? null : loadView();
    });
    running = queued.catch(() => {});
    return queued;
  };
  const refreshIgnoringErrors = () => refreshView().catch(() => {});
  const onChange = ({ detail }) => (!detail || detail.some(isRelevant)) && refreshIgnoringErrors();
  changes.addEventListener("change", onChange, { signal });
  if (intervalMs) {
    const timer = setInterval(() => document.hidden || refreshIgnoringErrors(), intervalMs);
    signal.addEventListener("abort", () => clearInterval(timer));
  }
  return refreshView;
}
