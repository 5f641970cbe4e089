// The record whose link was last followed. A busy gateway may evict it before its page has read it.

/** @type {import('./callrecord.js').CallRecord | undefined} */
let openedRecord;

/** @param {import('./callrecord.js').CallRecord} record */
export function setOpenedRecord(record) {
  openedRecord = record;
}

/** @param {string} transactionId */
export function takeOpenedRecord(transactionId) {
  const record = openedRecord;
  openedRecord = undefined;
  return record?.call.transactionId === transactionId ? record : undefined;
}
