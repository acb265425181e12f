// Asks the daemon. access.py explains the cookie, the proof, the key and the run.

const PATIENCE = 10_000;

let key = null;

export class Refused extends Error {
  constructor(status, text) {
    super(text);
    this.status = status;
  }
}

function post(path, body, signal) {
  const headers = { "mcpslots-proof": localStorage.getItem("proof") ?? "" };
  return fetch(path, { method: "POST", headers, body: JSON.stringify(body), signal });
}

async function sign(text) {
  const bytes = (it) => new TextEncoder().encode(it);
  const hmac = { name: "HMAC", hash: "SHA-256" };
  const secret = await crypto.subtle.importKey("raw", bytes(key), hmac, false, ["sign"]);
  const signature = new Uint8Array(await crypto.subtle.sign(hmac, secret, bytes(text)));
  return Array.from(signature, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** Throws Refused if the daemon says no, and another error if it does not answer. */
export async function ask(route, body = {}, signal = AbortSignal.timeout(PATIENCE)) {
  let response = await post(`api/${route}`, body, signal);
  const run = response.headers.get("mcpslots-run");
  // A browser can sign only on loopback or with HTTPS.
  if (run && key && crypto.subtle) {
    localStorage.setItem("proof", await sign(run));
    response = await post(`api/${route}`, body, signal);
  }
  const answer = await response.json();
  if (!response.ok) throw new Refused(response.status, answer.error);
  return answer;
}

/** Use the link that the page was opened with, if there is one, and fetch the key. */
export async function enter() {
  const code = location.hash.slice(1);
  if (code) {
    const response = await post("enter", { code }, AbortSignal.timeout(PATIENCE));
    history.replaceState(null, "", location.pathname);
    // A link that is spent does no harm to a browser that has entered before.
    if (response.ok) {
      localStorage.setItem("proof", (await response.json()).proof);
      key = null;
    }
  }
  key ??= (await ask("key")).key;
}
