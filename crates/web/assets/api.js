// Requests and sockets, with the token of the page's own address.

const token = new URLSearchParams(location.search).get("token") ?? "";

/** @typedef {Record<string, string | number | null | undefined>} Query */

/** @type {(query: Query) => string} */
export const queryOf = (query) => {
  const given = Object.entries(query).filter(([, value]) => value || value === 0);
  return given.length ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : "";
};

/** @type {<T>(path: string, request: RequestInit) => Promise<T>} */
const send = async (path, request) => {
  const response = await fetch(`./api/${path}`, { ...request, headers: { authorization: `Bearer ${token}` } }).catch(
    () => {
      throw new Error("The server does not answer.");
    },
  );
  const answer = await response.json().catch(() => ({ error: response.statusText }));
  if (!response.ok) throw new Error([answer.error, answer.hint].filter(Boolean).join(" — "));
  return answer;
};

/** @type {<T>(path: string, query?: Query) => Promise<T>} */
export const get = (path, query = {}) => send(path + queryOf(query), {});

/** @type {<T>(path: string, body?: object) => Promise<T>} */
export const post = (path, body = {}) => send(path, { method: "POST", body: JSON.stringify(body) });

/** @type {(path: string, query?: Query) => WebSocket} */
export const connect = (path, query = {}) => new WebSocket(`./api/${path}${queryOf({ ...query, token })}`);

/** The same for the API and for the page.
 * @type {(task: {id: string, repo: string | null}, part?: string, query?: Query) => string} */
export const taskPath = ({ id, repo }, part = "", query = {}) =>
  `tasks/${encodeURIComponent(id)}${part}${queryOf({ repo, ...query })}`;

/** @type {(name: string) => string} */
export const agentPath = (name) => `agents/${encodeURIComponent(name)}`;
