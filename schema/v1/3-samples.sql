-- Samples and their stacks.
--
-- A stack is a leaf and a chain of callers. Many stacks share a chain, as they differ only in the
-- instruction that was interrupted.
--
-- The large tables are not STRICT: that makes SQLite copy each page before a statement adds to it.

CREATE TABLE _stacks (
  id INTEGER PRIMARY KEY,
  event_id INTEGER NOT NULL,
  location_id INTEGER NOT NULL,
  leaf_frames INTEGER NOT NULL,
  chain_id INTEGER NOT NULL,
  ending INTEGER NOT NULL,
  samples INTEGER NOT NULL,
  weight INTEGER NOT NULL
);

-- `depth` counts the chain's frames before this one, inlined ones too. Each chain starts with a
-- link at depth -1 and no location, which stands for the leaf: stack_frames then needs no UNION,
-- which SQLite could not join without reading every run.
CREATE TABLE _links (
  chain_id INTEGER NOT NULL,
  depth INTEGER NOT NULL,
  location_id INTEGER,
  PRIMARY KEY (chain_id, depth)
) WITHOUT ROWID;

CREATE TABLE _endings (
  id INTEGER PRIMARY KEY,
  name TEXT NOT NULL
) STRICT;
INSERT INTO _endings VALUES
  (0, 'complete'), (1, 'not_recorded'), (2, 'frame_limit'), (3, 'stack_bytes'),
  (4, 'unmapped_address'), (5, 'no_unwind_info'), (6, 'unknown');

-- One row per distinct stack of a run and event.
CREATE VIEW stacks AS SELECT
  r.name AS run, -- TEXT: The run's name.
  e.name AS event, -- TEXT: The event's plain name.
  k.id AS stack_id, -- INTEGER: Joins samples and stack_frames.
  n.name AS ending, -- TEXT: Why it ends: complete, not_recorded, frame_limit, stack_bytes, unmapped_address, no_unwind_info or unknown.
  k.samples AS samples, -- INTEGER: Samples with this stack.
  k.weight AS weight -- INTEGER: Their weight.
FROM _runs r
JOIN _stacks k ON k.id BETWEEN r.first_stack AND r.last_stack
JOIN _events e ON e.id = k.event_id AND e.run_id = r.id
JOIN _endings n ON n.id = k.ending
WHERE r.histogram = 0;

-- One row per frame of a stack, inlined ones too.
CREATE VIEW stack_frames AS SELECT
  k.id AS stack_id, -- INTEGER: Joins samples and stacks; good for nothing else.
  f.level + CASE WHEN c.depth < 0 THEN 0 ELSE k.leaf_frames + c.depth END AS depth, -- INTEGER: 0 at the innermost frame.
  m.build_id AS build_id, -- TEXT: The binary's key.
  m.name AS module, -- TEXT: The binary's name across builds.
  n.function AS function, -- TEXT: The source function, inlined or not.
  l.address AS address, -- INTEGER: ELF virtual address. A caller's lies inside its call instruction.
  l.file_offset AS file_offset, -- INTEGER: The same place as an offset into the file.
  p.path AS file, -- TEXT: The source file of this frame.
  f.line AS line, -- INTEGER: The line of this frame; for a caller, that of the call.
  f.inlined AS inlined -- INTEGER: 1 if it was inlined into the next frame.
FROM _stacks k
JOIN _links c ON c.chain_id = k.chain_id
JOIN _locations l ON l.id = coalesce(c.location_id, k.location_id)
JOIN _frames f ON f.location_id = +l.id
JOIN _functions n ON n.id = f.function_id
JOIN _modules m ON m.id = l.module_id
LEFT JOIN _files p ON p.id = f.file_id;

CREATE TABLE _samples (
  id INTEGER PRIMARY KEY,
  stack_id INTEGER NOT NULL,
  task_id INTEGER NOT NULL,
  time_ns INTEGER,
  weight INTEGER NOT NULL
);

-- One row per sample.
CREATE VIEW samples AS SELECT
  r.name AS run, -- TEXT: The run's name.
  e.name AS event, -- TEXT: The event's plain name.
  s.time_ns AS time_ns, -- INTEGER: Nanoseconds since the run's start.
  t.pid AS pid, -- INTEGER: Process id.
  t.tid AS tid, -- INTEGER: Thread id.
  t.comm AS comm, -- TEXT: The thread's name at that time.
  t.cpu AS cpu, -- INTEGER: The CPU, if it was recorded.
  s.weight AS weight, -- INTEGER: The sample's period, in the event's unit.
  s.stack_id AS stack_id, -- INTEGER: Joins stack_frames and stacks.
  m.build_id AS build_id, -- TEXT: The key of the binary that ran.
  m.name AS module, -- TEXT: The binary's name across builds.
  f.function AS function, -- TEXT: The symbol that ran, or `[unknown]`.
  l.address AS address, -- INTEGER: ELF virtual address; the kernel's counts from _text. NULL while only file_offset is known.
  l.file_offset AS file_offset, -- INTEGER: The same place as an offset into the file.
  t.process AS process, -- TEXT: The name of the process's main thread at that time.
  t.label_set AS label_set -- INTEGER: Joins sample_labels, with run.
FROM _runs r
JOIN _samples s ON s.id BETWEEN r.first_sample AND r.last_sample
JOIN _stacks k ON k.id = s.stack_id
JOIN _events e ON e.id = k.event_id
LEFT JOIN _tasks t ON t.id = s.task_id
LEFT JOIN _locations l ON l.id = k.location_id
LEFT JOIN _modules m ON m.id = l.module_id
LEFT JOIN _functions f ON f.id = l.function_id;

-- What a histogram has in place of samples. Its stacks are bare leaves.
CREATE TABLE _buckets (
  stack_id INTEGER NOT NULL,
  task_id INTEGER NOT NULL,
  samples INTEGER NOT NULL,
  weight INTEGER NOT NULL,
  PRIMARY KEY (stack_id, task_id)
) STRICT, WITHOUT ROWID;

-- One row per run, event, task and sampled place of a histogram, which has no samples.
CREATE VIEW histogram_counts AS SELECT
  r.name AS run, -- TEXT: The run's name.
  e.name AS event, -- TEXT: The event's plain name.
  t.process AS process, -- TEXT: The program that ran.
  t.pid AS pid, -- INTEGER: Process id, if threads were kept apart.
  t.tid AS tid, -- INTEGER: Thread id, if threads were kept apart.
  t.cpu AS cpu, -- INTEGER: The CPU, if CPUs were kept apart.
  m.build_id AS build_id, -- TEXT: The binary's key.
  m.name AS module, -- TEXT: The binary's name across builds.
  f.function AS function, -- TEXT: The symbol that ran.
  l.address AS address, -- INTEGER: ELF virtual address; NULL while only file_offset is known.
  l.file_offset AS file_offset, -- INTEGER: The same place as an offset into the file.
  b.samples AS samples, -- INTEGER: Number of samples.
  b.weight AS weight -- INTEGER: Their weight.
FROM _runs r
JOIN _buckets b ON b.stack_id BETWEEN r.first_stack AND r.last_stack
JOIN _stacks k ON k.id = b.stack_id
JOIN _events e ON e.id = k.event_id
JOIN _tasks t ON t.id = b.task_id
JOIN _locations l ON l.id = k.location_id
JOIN _modules m ON m.id = l.module_id
JOIN _functions f ON f.id = l.function_id;

-- Pairs of places that the recorder counted: a histogram's calls, or taken branches.
CREATE TABLE _arcs (
  event_id INTEGER NOT NULL,
  is_branch INTEGER NOT NULL,
  position INTEGER NOT NULL,
  from_id INTEGER NOT NULL,
  to_id INTEGER NOT NULL,
  task_id INTEGER,
  count INTEGER NOT NULL,
  weight INTEGER NOT NULL,
  mispredicted INTEGER NOT NULL,
  PRIMARY KEY (event_id, is_branch, position)
) WITHOUT ROWID;

-- One row per run, event and taken branch of the recorded branch stacks.
CREATE VIEW branches AS SELECT
  r.name AS run, -- TEXT: The run's name.
  e.name AS event, -- TEXT: The event's plain name.
  fm.build_id AS from_build_id, -- TEXT: The binary that holds the branch instruction.
  fl.address AS from_address, -- INTEGER: Its ELF virtual address; NULL while only the offset is known.
  fl.file_offset AS from_file_offset, -- INTEGER: Its offset into the file.
  ff.function AS from_function, -- TEXT: The symbol that holds it.
  tm.build_id AS to_build_id, -- TEXT: The binary that holds the target.
  tl.address AS to_address, -- INTEGER: The target's ELF virtual address; NULL while only the offset is known.
  tl.file_offset AS to_file_offset, -- INTEGER: The target's offset into the file.
  tf.function AS to_function, -- TEXT: The symbol that holds the target.
  a.count AS count, -- INTEGER: How often the branch stacks hold it.
  a.mispredicted AS mispredicted -- INTEGER: How many of those were mispredicted.
FROM _runs r
JOIN _events e ON e.run_id = r.id
JOIN _arcs a ON a.event_id = e.id AND a.is_branch = 1
JOIN _locations fl ON fl.id = a.from_id
JOIN _modules fm ON fm.id = fl.module_id
JOIN _functions ff ON ff.id = fl.function_id
JOIN _locations tl ON tl.id = a.to_id
JOIN _modules tm ON tm.id = tl.module_id
JOIN _functions tf ON tf.id = tl.function_id;

-- One row per run, event, task and pair of places that a histogram counted as a call.
CREATE VIEW histogram_arcs AS SELECT
  r.name AS run, -- TEXT: The run's name.
  e.name AS event, -- TEXT: The event's plain name.
  t.process AS process, -- TEXT: The program that ran.
  t.pid AS pid, -- INTEGER: Process id, if threads were kept apart.
  t.tid AS tid, -- INTEGER: Thread id, if threads were kept apart.
  t.cpu AS cpu, -- INTEGER: The CPU, if CPUs were kept apart.
  fm.name AS caller_module, -- TEXT: The caller's module.
  ff.function AS caller, -- TEXT: The calling function.
  fl.address AS caller_address, -- INTEGER: ELF virtual address inside the call instruction.
  tm.name AS callee_module, -- TEXT: The callee's module.
  tf.function AS callee, -- TEXT: The called function.
  tl.address AS callee_address, -- INTEGER: Where the callee was at the time.
  a.count AS samples, -- INTEGER: The recorder's count, in which recursion counts once per pair of frames.
  a.weight AS weight -- INTEGER: Their weight.
FROM _runs r
JOIN _events e ON e.run_id = r.id
JOIN _arcs a ON a.event_id = e.id AND a.is_branch = 0
JOIN _locations fl ON fl.id = a.from_id
JOIN _modules fm ON fm.id = fl.module_id
JOIN _functions ff ON ff.id = fl.function_id
JOIN _locations tl ON tl.id = a.to_id
JOIN _modules tm ON tm.id = tl.module_id
JOIN _functions tf ON tf.id = tl.function_id
LEFT JOIN _tasks t ON t.id = a.task_id;
