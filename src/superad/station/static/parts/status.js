// The state of the line. Green means: this part, now, from a healthy station.
import { get, repeat } from "./api.js";
import { SIGNS, ago, plain, reasonOf } from "./words.js";

const PAUSE_MS = 350;
// An answer is trusted for this long from the moment at which it was asked for.
const TRUSTED_MS = 1600;
const listeners = new Set();
let answer = { showing: "inspecting", message: "Connecting to the station." };
let asked = performance.now();
let problem = null;

export function currentStatus() {
  const since = performance.now() - asked;
  const status = { ...answer, age_seconds: answer.part && answer.age_seconds + since / 1000 };
  if (!problem && since < TRUSTED_MS) return status;
  const message = `${problem ?? "The station does not answer."} Treat parts as rejected.`;
  return { ...status, showing: "offline", message };
}

const tell = () => listeners.forEach((listener) => listener(currentStatus()));

export function watchStatus(listener, signal) {
  listeners.add(listener);
  signal?.addEventListener("abort", () => listeners.delete(listener));
  listener(currentStatus());
}

export function startPolling() {
  // The clock is watched apart from the requests, because one of those may hang.
  setInterval(tell, 150);
  document.addEventListener("visibilitychange", tell);
  repeat(null, PAUSE_MS, async () => {
    const started = performance.now();
    try {
      [answer, asked, problem] = [await get("status", {}, AbortSignal.timeout(4000)), started, null];
    } catch (error) {
      problem = error.status === 401 ? "Nobody is signed in." : error.message;
    }
    tell();
  });
}

/** The one place that decides which word and colour stand for the line. */
export function headline({ showing, message, part, line, age_seconds: age }) {
  const text = plain(message);
  if (showing === "offline") return { tone: "fault", sign: "alert", word: "NO ANSWER", text };
  if (line && !line.product) return { tone: "idle", sign: "info", word: "NOT SET UP", text };
  if (showing === "fault") return { tone: "fault", sign: "alert", word: "FAULT", text };
  if (showing !== "verdict") {
    const last = part && showing === "waiting" ? ` The last came ${ago(age)}.` : "";
    return { tone: "idle", sign: "clock", word: showing === "waiting" ? "WAITING" : "BUSY", text: text + last };
  }
  if (part.verdict === "pass" && part.decision === "defect") {
    return { tone: "fail", sign: "alert", word: "ESCAPE", text: "It passed, but was marked as a defect." };
  }
  const reject = part.verdict === "error" ? "Not inspected, so reject it. " : "";
  return { tone: part.verdict, sign: SIGNS[part.verdict], word: part.verdict.toUpperCase(), text: reject + reasonOf(part) };
}
