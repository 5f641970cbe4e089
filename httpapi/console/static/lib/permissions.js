// What the signed-in key may do. A page shows a control only if the gateway would accept its request.

/** @param {import('./types.js').Key} key */
export const isAdmin = (key) => key.role === 'admin';

/** @param {import('./types.js').Key} key */
export const canCall = (key) => key.role !== 'viewer' && key.methods?.length !== 0;
