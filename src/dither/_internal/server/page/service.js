// Calls to the service.

export class Refusal extends Error {
  constructor(kind, message) {
    super(message);
    this.kind = kind;
  }
}

export async function text(path, body) {
  let response;
  try {
    response = await fetch(`v1/${path}`, {
      method: body ? "POST" : "GET",
      headers: { Authorization: `Bearer ${sessionStorage.getItem("token")}` },
      body: body && JSON.stringify(body),
    });
    if (response.ok) return await response.text();
  } catch {
    throw new Refusal("unavailable", "The service cannot be reached. Once it can, your releases show any charge.");
  }
  const failure = await response.json().catch(() => ({}));
  throw new Refusal(failure.kind, failure.error ?? `The service answered with status ${response.status}.`);
}

// A JavaScript number would round a long whole one, such as a key.
function exactly(_, value, context) {
  const long = Number.isInteger(value) && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source);
  return long ? BigInt(context.source) : value;
}

export const json = async (path, body) => JSON.parse(await text(path, body), exactly);
