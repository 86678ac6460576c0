-- Every `body` is sealed under its conversation's key. All other columns hold ids, times, counts and fixed words.

CREATE TABLE conversations (
    id INTEGER PRIMARY KEY,
    platform TEXT NOT NULL,
    chat TEXT NOT NULL,
    epoch INTEGER NOT NULL DEFAULT 1,
    peer TEXT NOT NULL DEFAULT '',     -- in a direct chat, the other party's ids, one a line
    switch TEXT,                       -- 'on' or 'off' once an admin has overridden the config
    cleared_at REAL NOT NULL DEFAULT 0,
    noticed INTEGER NOT NULL DEFAULT 0,
    language TEXT NOT NULL DEFAULT 'en',
    bot_turns INTEGER NOT NULL DEFAULT 0,
    bot_turn_at REAL NOT NULL DEFAULT 0,
    profile TEXT,                      -- the Hermes profile that the service addresses here
    UNIQUE (platform, chat)
);

-- Tier-0. A deleted message keeps its row, with no body, so that a late copy cannot bring it back.
CREATE TABLE messages (
    seq INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL,
    id TEXT NOT NULL,
    at REAL NOT NULL,
    expires_at REAL NOT NULL,
    edited_at REAL NOT NULL DEFAULT 0,
    thread TEXT,
    turn TEXT,                         -- set on our own posts
    body BLOB,
    UNIQUE (conversation, id)
);
CREATE INDEX messages_by_expiry ON messages (expires_at);
-- A chat's rows lie scattered over the table. These let trimming and counting leave them unread.
CREATE INDEX messages_in_order ON messages (conversation, at) WHERE body IS NOT NULL;
CREATE INDEX messages_of_ours ON messages (conversation, turn) WHERE turn IS NOT NULL;

-- Events that an actor must act on. Handled rows stay, with no body, to catch duplicates and to answer `why`.
CREATE TABLE inbox (
    seq INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL,
    id TEXT NOT NULL,
    at REAL NOT NULL,
    kind TEXT NOT NULL,
    author TEXT NOT NULL,
    rule TEXT NOT NULL,
    state TEXT NOT NULL,               -- waiting, done, quarantined
    crashes INTEGER NOT NULL DEFAULT 0,
    body BLOB,
    UNIQUE (conversation, id)
);
CREATE INDEX inbox_waiting ON inbox (conversation, seq) WHERE state = 'waiting';

CREATE TABLE turns (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    conversation INTEGER NOT NULL,
    lane TEXT NOT NULL,
    message TEXT NOT NULL,
    at REAL NOT NULL,
    state TEXT NOT NULL,               -- queued, started, done, failed, stopped, interrupted, refused, withdrawn
    reason TEXT NOT NULL DEFAULT '',
    session TEXT,
    starts INTEGER NOT NULL DEFAULT 0,
    effects INTEGER NOT NULL DEFAULT 0,
    given TEXT,                        -- JSON: the ids and reason codes of its evidence
    body BLOB
);
CREATE INDEX turns_by_conversation ON turns (conversation, state);

-- A lane's `session` names its conversation with the agent. Deleting the row starts a fresh one.
CREATE TABLE lanes (
    conversation INTEGER NOT NULL,
    lane TEXT NOT NULL,
    session TEXT NOT NULL UNIQUE,
    used_at REAL NOT NULL,
    gauge TEXT,                        -- JSON: its window's numbers and the model's name
    PRIMARY KEY (conversation, lane)
);

-- Agent transcripts still to erase. An empty `session` stands for those from before the chat was enabled.
CREATE TABLE purges (
    conversation INTEGER NOT NULL,
    session TEXT NOT NULL,
    due_at REAL NOT NULL,
    scrubbed INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (conversation, session)
);

CREATE TABLE outbox (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    conversation INTEGER NOT NULL,
    turn TEXT,
    at REAL NOT NULL,
    state TEXT NOT NULL,               -- pending, parked, sending, unsure, held, sent, refused, dropped
    reason TEXT NOT NULL DEFAULT '',
    not_before REAL NOT NULL DEFAULT 0,
    tries INTEGER NOT NULL DEFAULT 0,
    first_tried_at REAL,
    message TEXT,
    file TEXT,
    body BLOB
);
CREATE INDEX outbox_open ON outbox (conversation, seq) WHERE body IS NOT NULL;

CREATE TABLE media (
    file TEXT PRIMARY KEY,
    conversation INTEGER NOT NULL,
    message TEXT NOT NULL,
    attachment TEXT NOT NULL,
    state TEXT NOT NULL,               -- wanted, stored, failed
    reason TEXT NOT NULL DEFAULT '',
    size INTEGER NOT NULL DEFAULT 0,
    body BLOB NOT NULL,
    UNIQUE (conversation, message, attachment)
);

-- Tier-1.
CREATE TABLE memories (
    conversation INTEGER NOT NULL,
    id TEXT NOT NULL,
    at REAL NOT NULL,
    expires_at REAL,
    body BLOB NOT NULL,
    PRIMARY KEY (conversation, id)
);
CREATE INDEX memories_by_expiry ON memories (expires_at) WHERE expires_at IS NOT NULL;

-- What was made from what, so that forgetting a message can follow it.
-- `kind` is session, turn or memory; `source` is a message's id, or a memory's after "memory:".
CREATE TABLE derivations (
    conversation INTEGER NOT NULL,
    kind TEXT NOT NULL,
    item TEXT NOT NULL,
    source TEXT NOT NULL,
    PRIMARY KEY (conversation, kind, item, source)
) WITHOUT ROWID;

CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    conversation INTEGER NOT NULL,
    turn TEXT NOT NULL,
    state TEXT NOT NULL,               -- pending, approved, used, denied, expired, cancelled
    expires_at REAL NOT NULL,
    digest TEXT NOT NULL,
    approver TEXT NOT NULL DEFAULT '',
    card TEXT,                         -- the outbox id of its request
    body BLOB
);
CREATE INDEX approvals_open ON approvals (conversation) WHERE body IS NOT NULL;

CREATE TABLE grants (
    conversation INTEGER NOT NULL,
    person TEXT NOT NULL,
    tool TEXT NOT NULL,
    expires_at REAL NOT NULL,
    uses_left INTEGER,
    PRIMARY KEY (conversation, person, tool)
);

CREATE TABLE usage (
    day INTEGER NOT NULL,
    conversation INTEGER NOT NULL,
    person TEXT NOT NULL,
    metric TEXT NOT NULL,
    amount INTEGER NOT NULL,
    PRIMARY KEY (day, conversation, person, metric)
) WITHOUT ROWID;
CREATE INDEX usage_by_person ON usage (day, person);

CREATE TABLE audit (
    seq INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL,
    at REAL NOT NULL,
    event TEXT NOT NULL,
    requester TEXT NOT NULL,
    approver TEXT NOT NULL,
    action TEXT NOT NULL,
    digest TEXT NOT NULL,
    outcome TEXT NOT NULL,
    counts TEXT NOT NULL               -- JSON
);
CREATE INDEX audit_by_conversation ON audit (conversation, seq);

CREATE TABLE jobs (
    id TEXT PRIMARY KEY,
    conversation INTEGER NOT NULL,
    state TEXT NOT NULL,               -- draft, active, paused
    at REAL NOT NULL,
    next_run REAL NOT NULL,
    body BLOB NOT NULL
);

-- Connectors' own state, sealed under the store's key, or under that of the conversation whose words it holds.
CREATE TABLE state (
    platform TEXT NOT NULL,
    key TEXT NOT NULL,
    expires_at REAL,
    body BLOB NOT NULL,
    conversation INTEGER REFERENCES conversations,
    PRIMARY KEY (platform, key)
);
CREATE INDEX state_by_conversation ON state (conversation) WHERE conversation IS NOT NULL;
CREATE INDEX state_by_expiry ON state (expires_at) WHERE expires_at IS NOT NULL;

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
