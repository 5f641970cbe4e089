-- +goose Up
-- For SQLite only. Times are Unix microseconds.

CREATE TABLE jobs (
    id              TEXT PRIMARY KEY, -- increases with time
    key_id          TEXT NOT NULL,
    idempotency_key TEXT NOT NULL,
    schedule        TEXT NOT NULL,
    weight          BIGINT NOT NULL,  -- what the job counts against jobs.maxStoredTargets
    state           TEXT NOT NULL,    -- empty while the job's pages are being written or deleted
    ended_at        BIGINT NOT NULL,  -- 0 while the job is open; without a state, when its deletion is due
    revision        BIGINT NOT NULL,
    details         TEXT NOT NULL     -- JSON
);
CREATE UNIQUE INDEX jobs_by_key ON jobs (key_id, idempotency_key) WHERE idempotency_key <> '';
CREATE INDEX jobs_by_end ON jobs (ended_at);
CREATE INDEX jobs_by_schedule ON jobs (schedule, id) WHERE schedule <> '';

-- Apart from jobs, whose rows change with every result.
CREATE TABLE job_params (
    job    TEXT PRIMARY KEY,
    params BYTEA
);

-- A job's targets, in the order of their ids.
CREATE TABLE job_pages (
    job          TEXT NOT NULL,
    page_index   BIGINT NOT NULL,
    first_device TEXT NOT NULL,
    devices      TEXT NOT NULL, -- separated by slashes
    PRIMARY KEY (job, page_index)
);

-- A target has no row while it is pending, or if it was when its job stopped.
CREATE TABLE job_results (
    job            TEXT NOT NULL,
    device         TEXT NOT NULL,
    state          TEXT NOT NULL,
    delivery       TEXT NOT NULL,
    code           TEXT NOT NULL,
    detail         TEXT NOT NULL,
    transaction_id TEXT NOT NULL, -- while running, the only call that may be sent
    stage          BIGINT NOT NULL,
    ended_at       BIGINT NOT NULL,
    PRIMARY KEY (job, device)
) WITHOUT ROWID;
