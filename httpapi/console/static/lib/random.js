// Random values. crypto.randomUUID is missing on pages served over plain HTTP.

const secretAlphabet = 'ABCDEFGHIJKLMNOPQRSTUVWXYZ234567';

/** Returns 130 random bits, in the form of the gateway's tokens. */
export const generateSecret = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(26)), (byte) => secretAlphabet[byte % 32]).join('');

export const generateIdempotencyKey = () => `console-${generateSecret()}`;
