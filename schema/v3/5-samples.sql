-- Samples are stored in batches, as SQLite takes several times longer to insert a row than pipa-db to read a sample.
--
-- `stack_id`, `task_id`, `time_ns` and `weight` hold the least value in the batch. What each sample has above that is
-- written in decimal, in a fixed number of digits, so that `substr` can cut it out. Where all samples have the same
-- value there are no digits. So a row of an earlier format is a batch of one sample as it stands.
DROP VIEW samples;
ALTER TABLE _samples ADD COLUMN samples INTEGER NOT NULL DEFAULT 1;
ALTER TABLE _samples ADD COLUMN stack_width INTEGER NOT NULL DEFAULT 0;
ALTER TABLE _samples ADD COLUMN task_width INTEGER NOT NULL DEFAULT 0;
ALTER TABLE _samples ADD COLUMN time_width INTEGER NOT NULL DEFAULT 0;
ALTER TABLE _samples ADD COLUMN weight_width INTEGER NOT NULL DEFAULT 0;
ALTER TABLE _samples ADD COLUMN stack_digits BLOB;
ALTER TABLE _samples ADD COLUMN task_digits BLOB;
ALTER TABLE _samples ADD COLUMN time_digits BLOB;
ALTER TABLE _samples ADD COLUMN weight_digits BLOB;
ALTER TABLE _samples RENAME TO _sample_batches;

-- The positions that a sample can have in its batch.
CREATE TABLE _batch_positions (position INTEGER PRIMARY KEY) STRICT;
INSERT INTO _batch_positions VALUES
  (0), (1), (2), (3), (4), (5), (6), (7), (8), (9), (10), (11), (12), (13), (14), (15),
  (16), (17), (18), (19), (20), (21), (22), (23), (24), (25), (26), (27), (28), (29), (30), (31);

-- One row per sample.
CREATE VIEW samples AS SELECT
  r.name AS run, -- TEXT: The run's name.
  e.name AS event, -- TEXT: The event's plain name.
  (SELECT b.time_ns + iif(b.time_width, CAST(substr(b.time_digits, p.position * b.time_width + 1, b.time_width) AS INTEGER), 0)
   UNION ALL SELECT integer FROM _types) AS time_ns, -- INTEGER: Nanoseconds since the run's start.
  t.pid AS pid, -- INTEGER: Process id.
  t.tid AS tid, -- INTEGER: Thread id.
  t.comm AS comm, -- TEXT: The thread's name at that time.
  t.cpu AS cpu, -- INTEGER: The CPU, if it was recorded.
  (SELECT b.weight + iif(b.weight_width, CAST(substr(b.weight_digits, p.position * b.weight_width + 1, b.weight_width) AS INTEGER), 0)
   UNION ALL SELECT integer FROM _types) AS weight, -- INTEGER: The sample's period, in the event's unit.
  k.id AS stack_id, -- INTEGER: Joins stack_frames and stacks.
  (SELECT build_id FROM _modules WHERE id = k.location_id >> 32) AS build_id, -- TEXT: The key of the binary that ran.
  (SELECT name FROM _modules WHERE id = k.location_id >> 32) AS module, -- TEXT: The binary's name across builds.
  (SELECT f.function FROM _locations l CROSS JOIN _functions f ON f.id = l.function_id WHERE l.id = k.location_id) AS function, -- TEXT: The symbol that ran, or `[unknown]`.
  (SELECT address FROM _locations WHERE id = k.location_id) AS address, -- INTEGER: ELF virtual address; the kernel's counts from _text. NULL while only file_offset is known.
  (SELECT file_offset FROM _locations WHERE id = k.location_id) AS file_offset, -- INTEGER: The same place as an offset into the file.
  t.process AS process, -- TEXT: The name of the process's main thread at that time.
  t.label_set AS label_set -- INTEGER: Joins sample_labels, with run.
FROM _runs r
CROSS JOIN _sample_batches b ON b.id BETWEEN r.first_sample AND r.last_sample
CROSS JOIN _batch_positions p ON p.position < b.samples
CROSS JOIN _stacks k
  ON k.id = b.stack_id + iif(b.stack_width, CAST(substr(b.stack_digits, p.position * b.stack_width + 1, b.stack_width) AS INTEGER), 0)
JOIN _events e ON e.id = k.event_id
LEFT JOIN _tasks t
  ON t.id = b.task_id + iif(b.task_width, CAST(substr(b.task_digits, p.position * b.task_width + 1, b.task_width) AS INTEGER), 0);
