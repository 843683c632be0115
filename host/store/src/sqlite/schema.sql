CREATE TABLE counters (
    -- Never reused, so that an old receipt cannot refund a new counter.
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    prefix    TEXT NOT NULL,
    -- NULL once the counter is dropped and only waits for the sweep.
    name      BLOB,
    window_ms INTEGER NOT NULL,
    fixed     INTEGER NOT NULL,
    -- All that was ever charged and not refunded, modulo 2^63.
    total     INTEGER NOT NULL DEFAULT 0,
    -- When the newest charge was taken, and when it stops counting.
    clock     INTEGER NOT NULL DEFAULT 0,
    until     INTEGER NOT NULL DEFAULT 0,
    -- How many rows it has added to charges.
    added     INTEGER NOT NULL DEFAULT 0,
    -- Those of the limit that charged it last, for people.
    label     TEXT NOT NULL DEFAULT '',
    max       INTEGER NOT NULL DEFAULT 0,
    -- When the sweep looks next. A take leaves this alone, and so writes no index page.
    review    INTEGER NOT NULL,
    UNIQUE (prefix, name, window_ms, fixed)
) STRICT;

CREATE INDEX counters_by_review ON counters (review);

-- One row stands for all of a counter's charges that stop counting at the same moment.
CREATE TABLE charges (
    counter      INTEGER NOT NULL,
    until        INTEGER NOT NULL,
    total_before INTEGER NOT NULL,
    PRIMARY KEY (counter, until)
) STRICT, WITHOUT ROWID;

-- count(*) would read every counter.
CREATE TABLE tally (counters INTEGER NOT NULL, checkpoints INTEGER NOT NULL) STRICT;
INSERT INTO tally VALUES (0, 0);

CREATE TRIGGER counter_added AFTER INSERT ON counters
BEGIN UPDATE tally SET counters = counters + 1; END;

CREATE TRIGGER counter_removed AFTER DELETE ON counters
BEGIN UPDATE tally SET counters = counters - 1; END;

CREATE TABLE states (
    prefix  TEXT NOT NULL,
    name    BLOB NOT NULL,
    -- Odd, and greater than that of every earlier write to the store.
    version INTEGER NOT NULL,
    -- When it starts to read as absent.
    expires INTEGER NOT NULL,
    -- Of the name and the value together.
    bytes   INTEGER NOT NULL,
    value   TEXT NOT NULL,
    UNIQUE (prefix, name)
) STRICT;

CREATE INDEX states_by_expiry ON states (expires);

CREATE TABLE state_tally (
    states          INTEGER NOT NULL,
    bytes           INTEGER NOT NULL,
    -- Even: one more than the newest write's.
    version         INTEGER NOT NULL,
    -- The greatest version that a deleted row had.
    deleted_version INTEGER NOT NULL
) STRICT;
INSERT INTO state_tally VALUES (0, 0, 0, -1);

CREATE TRIGGER state_removed AFTER DELETE ON states
BEGIN
    UPDATE state_tally SET
        states = states - 1, bytes = bytes - old.bytes, deleted_version = max(deleted_version, old.version);
END;
