-- Chats that keep a long history, and how far the reading of their past from the service has come.
CREATE TABLE archives (
    conversation INTEGER PRIMARY KEY,
    days INTEGER NOT NULL,
    state TEXT NOT NULL DEFAULT 'reading', -- reading, complete, failed
    reason TEXT NOT NULL DEFAULT '',
    cursor TEXT,                       -- the service's own, for the next page back
    reached REAL,                      -- the date of the oldest message that was read
    unreadable INTEGER NOT NULL DEFAULT 0,
    lines INTEGER NOT NULL             -- how many messages it holds; counting them would delay each turn
);

-- The search index. `term` is the chat's id above a keyed hash, and `line` is a message's `seq`.
CREATE TABLE postings (
    term INTEGER NOT NULL,
    line INTEGER NOT NULL,
    weight INTEGER NOT NULL,
    PRIMARY KEY (term, line)
) WITHOUT ROWID;
-- Each line's hashes, to remove its postings by. An index on `line` would be three times the size.
CREATE TABLE indexed_lines (line INTEGER PRIMARY KEY, conversation INTEGER NOT NULL, hashes BLOB NOT NULL);

-- Lines whose postings are out of date. Triggers fill it, so that no change to a message can miss the index.
CREATE TABLE unindexed (line INTEGER PRIMARY KEY, conversation INTEGER NOT NULL);
CREATE INDEX unindexed_by_conversation ON unindexed (conversation);

CREATE TRIGGER message_added AFTER INSERT ON messages
WHEN NEW.conversation IN (SELECT conversation FROM archives) BEGIN
    DELETE FROM unindexed WHERE line = NEW.seq;
    INSERT INTO unindexed VALUES (NEW.seq, NEW.conversation);
    UPDATE archives SET lines = lines + (NEW.body IS NOT NULL) WHERE conversation = NEW.conversation;
END;
CREATE TRIGGER message_changed AFTER UPDATE OF body ON messages
WHEN NEW.conversation IN (SELECT conversation FROM archives) BEGIN
    DELETE FROM unindexed WHERE line = NEW.seq;
    INSERT INTO unindexed VALUES (NEW.seq, NEW.conversation);
    UPDATE archives SET lines = lines + (NEW.body IS NOT NULL) - (OLD.body IS NOT NULL)
    WHERE conversation = NEW.conversation;
END;
CREATE TRIGGER message_removed AFTER DELETE ON messages
WHEN OLD.conversation IN (SELECT conversation FROM archives) BEGIN
    INSERT OR IGNORE INTO unindexed VALUES (OLD.seq, OLD.conversation);
    UPDATE archives SET lines = lines - (OLD.body IS NOT NULL) WHERE conversation = OLD.conversation;
END;
CREATE TRIGGER file_stored AFTER UPDATE OF state ON media
WHEN NEW.state = 'stored' AND NEW.conversation IN (SELECT conversation FROM archives) BEGIN
    INSERT OR IGNORE INTO unindexed
    SELECT seq, conversation FROM messages WHERE conversation = NEW.conversation AND id = NEW.message;
END;

CREATE INDEX messages_in_threads ON messages (conversation, thread, at) WHERE thread IS NOT NULL;
CREATE INDEX media_wanted ON media (conversation) WHERE state = 'wanted';

-- The one message that shows a turn's progress, until its answer or its end takes that message's place.
CREATE TABLE drafts (
    id TEXT PRIMARY KEY,               -- the turn's
    conversation INTEGER NOT NULL,
    post TEXT NOT NULL,                -- the outbox ids of the message, and of its latest edit
    latest TEXT NOT NULL,
    edits INTEGER NOT NULL DEFAULT 0,
    body BLOB NOT NULL
);

-- Jobs now hold all tasks. Those with no alarm are open, done or cancelled, and `at` is their last change.
CREATE INDEX jobs_by_conversation ON jobs (conversation);
CREATE INDEX jobs_by_alarm ON jobs (next_run) WHERE state = 'active';

-- For the ledger, which names who asked once the question is gone.
ALTER TABLE turns ADD COLUMN asker TEXT NOT NULL DEFAULT '';

-- What an approved call was. `id` is its ledger entry's `seq`.
CREATE TABLE approved_calls (
    id INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL,
    question TEXT NOT NULL,
    body BLOB NOT NULL
);

-- Counters for the metrics.
CREATE TABLE totals (
    platform TEXT NOT NULL,
    name TEXT NOT NULL,
    label TEXT NOT NULL,
    amount REAL NOT NULL,
    PRIMARY KEY (platform, name, label)
) WITHOUT ROWID;

-- People whose words from before `at` may not be stored again.
CREATE TABLE forgotten (
    platform TEXT NOT NULL,
    person TEXT NOT NULL,
    at REAL NOT NULL,
    PRIMARY KEY (platform, person)
) WITHOUT ROWID;

-- What a quarantined event last crashed with: the error's type, and never its words.
ALTER TABLE inbox ADD COLUMN cause TEXT NOT NULL DEFAULT '';
