-- What format 2 adds to schema.sql. The upgrade also hashes counters' names.

-- The amount that was moved when the clock was last set back, and when it would have stopped counting.
ALTER TABLE counters ADD COLUMN moved INTEGER NOT NULL DEFAULT 0;
ALTER TABLE counters ADD COLUMN moved_until INTEGER NOT NULL DEFAULT 0;

CREATE TABLE upkeep (
    -- The sweep deletes nothing that was live at `trusted`. `seen` replaces it after a minute.
    trusted INTEGER NOT NULL,
    seen    INTEGER NOT NULL,
    -- How many approvals were deleted or overwritten, and how many of those are gone from the write-ahead log too.
    -- The latter is -1 until the free pages of format 1 have been erased.
    deleted INTEGER NOT NULL,
    erased  INTEGER NOT NULL
) STRICT;
INSERT INTO upkeep VALUES (0, 0, 0, 0);

CREATE TRIGGER approval_removed AFTER DELETE ON states WHEN CAST(old.name AS TEXT) GLOB 'approval/*'
BEGIN UPDATE upkeep SET deleted = deleted + 1; END;

CREATE TRIGGER approval_overwritten AFTER UPDATE ON states WHEN CAST(old.name AS TEXT) GLOB 'approval/*'
BEGIN UPDATE upkeep SET deleted = deleted + 1; END;
