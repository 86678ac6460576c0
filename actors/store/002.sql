-- A conversation's project in shared memory. Each epoch has its own, and a clear dooms it.
CREATE TABLE shared_projects (
    conversation INTEGER NOT NULL,
    epoch INTEGER NOT NULL,
    name TEXT NOT NULL,
    state TEXT NOT NULL,               -- open, doomed, erased, hidden
    PRIMARY KEY (conversation, epoch)
);

-- The memories that shared memory has, or is to get, or is to lose. Only a queued one has a body.
CREATE TABLE shared_records (
    seq INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL,
    id TEXT NOT NULL,
    at REAL NOT NULL,
    session TEXT NOT NULL,
    state TEXT NOT NULL,               -- queued, saved, doomed
    body BLOB,
    UNIQUE (conversation, id)
);
CREATE INDEX shared_records_by_state ON shared_records (state);
