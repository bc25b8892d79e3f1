// HTTP API client. The session token is in localStorage, which is isolated per origin.

const TOKEN_KEY = "deskcrew.token";
const PREVIOUS_TOKEN_KEY = "deskcrew.ended";

class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Returns the current or previous token, which proves that this browser held the user name. */
export const getLatestToken = () =>
  localStorage.getItem(TOKEN_KEY) ?? localStorage.getItem(PREVIOUS_TOKEN_KEY) ?? "";

export function setToken(token) {
  localStorage.setItem(PREVIOUS_TOKEN_KEY, token ? "" : getLatestToken());
  if (token) localStorage.setItem(TOKEN_KEY, token);
  else localStorage.removeItem(TOKEN_KEY);
  dispatchEvent(new Event("sessionchange"));
}

addEventListener("storage", (event) => {
  if (event.key === TOKEN_KEY) dispatchEvent(new Event("sessionchange"));
});

export async function sendRequest(method, path, { query = {}, body, signal } = {}) {
  const token = localStorage.getItem(TOKEN_KEY);
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  if (body && !(body instanceof Blob)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const searchParams = new URLSearchParams(
    Object.entries(query).filter(([, value]) => value !== ""),
  );
  const url = searchParams.size ? `${path}?${searchParams}` : path;
  const response = await fetch(url, { method, headers, body, signal }).catch((error) => {
    throw signal?.aborted ? error : new ApiError(0, "Deskcrew cannot be reached. Is it running?");
  });
  if (response.ok) return response;
  if (response.status === 401 && token && token === localStorage.getItem(TOKEN_KEY)) setToken(null);
  const errorBody = await response.json().catch(() => ({}));
  throw new ApiError(
    response.status,
    errorBody.detail ?? `The server returned HTTP ${response.status}.`,
  );
}

export const getJson = async (path, query) =>
  parseJson(await (await sendRequest("GET", path, { query })).text());
export const postJson = async (path, body) => (await sendRequest("POST", path, { body })).json();
export const deleteResource = (path) => sendRequest("DELETE", path);

/** Preserves integers above Number.MAX_SAFE_INTEGER, such as ids, as raw JSON. */
export function parseJson(json) {
  return JSON.parse(json, (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(context.source) : value,
  );
}

/** Yields the data of each server-sent event, and null for each keep-alive. */
export async function* readServerEvents(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let buffer = "";
  try {
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      const blocks = (buffer + chunk.value).split("\n\n");
      buffer = blocks.pop();
      for (const block of blocks) yield JSON.parse(block.match(/^data: (.*)$/m)?.[1] ?? "null");
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}
