-- Sums over a run's stacks, written at ingest because SQLite groups slowly.

CREATE TABLE _function_costs (
  event_id INTEGER NOT NULL,
  by_source INTEGER NOT NULL,
  function_id INTEGER NOT NULL,
  self_samples INTEGER NOT NULL,
  self_weight INTEGER NOT NULL,
  self_pct REAL,
  total_samples INTEGER,
  total_weight INTEGER,
  total_pct REAL,
  PRIMARY KEY (event_id, by_source, function_id)
) WITHOUT ROWID;

-- One row per run, event and function, billing the symbol that ran.
CREATE VIEW function_nodes AS SELECT
  r.name AS run, -- TEXT: The run's name.
  e.name AS event, -- TEXT: The event's plain name.
  m.build_id AS build_id, -- TEXT: The binary's key.
  m.name AS module, -- TEXT: The binary's name across builds.
  f.function AS function, -- TEXT: The function's name across builds, or `[unknown]`.
  c.self_samples AS self_samples, -- INTEGER: Samples in its own code, and in what was inlined there.
  c.self_weight AS self_weight, -- INTEGER: Their weight.
  c.self_pct AS self_pct, -- REAL: That as a percentage of the event's weight.
  c.total_samples AS total_samples, -- INTEGER: Samples with it anywhere in the stack, each counted once; NULL for a histogram.
  c.total_weight AS total_weight, -- INTEGER: Their weight.
  c.total_pct AS total_pct -- REAL: That as a percentage of the event's weight.
FROM _runs r
JOIN _events e ON e.run_id = r.id
JOIN _function_costs c ON c.event_id = e.id AND c.by_source = 0
JOIN _functions f ON f.id = c.function_id
JOIN _modules m ON m.id = f.module_id;

-- One row per run, event and source function, billing the innermost inlined one.
CREATE VIEW inline_nodes AS SELECT
  r.name AS run, -- TEXT: The run's name.
  e.name AS event, -- TEXT: The event's plain name.
  m.build_id AS build_id, -- TEXT: The binary's key.
  m.name AS module, -- TEXT: The binary's name across builds.
  f.function AS function, -- TEXT: The function's name across builds, or `[unknown]`.
  c.self_samples AS self_samples, -- INTEGER: Samples in its own source, wherever that was inlined.
  c.self_weight AS self_weight, -- INTEGER: Their weight.
  c.self_pct AS self_pct, -- REAL: That as a percentage of the event's weight.
  c.total_samples AS total_samples, -- INTEGER: Samples with it anywhere in the stack, each counted once; NULL for a histogram.
  c.total_weight AS total_weight, -- INTEGER: Their weight.
  c.total_pct AS total_pct -- REAL: That as a percentage of the event's weight.
FROM _runs r
JOIN _events e ON e.run_id = r.id
JOIN _function_costs c ON c.event_id = e.id AND c.by_source = 1
JOIN _functions f ON f.id = c.function_id
JOIN _modules m ON m.id = f.module_id;

CREATE TABLE _module_costs (
  event_id INTEGER NOT NULL,
  module TEXT NOT NULL,
  self_samples INTEGER NOT NULL,
  self_weight INTEGER NOT NULL,
  total_samples INTEGER,
  total_weight INTEGER,
  PRIMARY KEY (event_id, module)
) STRICT, WITHOUT ROWID;

-- One row per run, event and module name.
CREATE VIEW module_costs AS SELECT
  r.name AS run, -- TEXT: The run's name.
  e.name AS event, -- TEXT: The event's plain name.
  c.module AS module, -- TEXT: The name across builds. Binaries that share it share the row.
  c.self_samples AS self_samples, -- INTEGER: Samples in its code.
  c.self_weight AS self_weight, -- INTEGER: Their weight.
  c.total_samples AS total_samples, -- INTEGER: Samples with it anywhere in the stack, each counted once; NULL for a histogram.
  c.total_weight AS total_weight -- INTEGER: Their weight.
FROM _runs r
JOIN _events e ON e.run_id = r.id
JOIN _module_costs c ON c.event_id = e.id;

CREATE TABLE _task_costs (
  event_id INTEGER NOT NULL,
  task_id INTEGER NOT NULL,
  samples INTEGER NOT NULL,
  weight INTEGER NOT NULL,
  PRIMARY KEY (event_id, task_id)
) STRICT, WITHOUT ROWID;

-- One row per run, event, thread under one name, CPU and label set. Sum the rows for a thread's cost.
CREATE VIEW thread_costs AS SELECT
  r.name AS run, -- TEXT: The run's name.
  e.name AS event, -- TEXT: The event's plain name.
  t.pid AS pid, -- INTEGER: Process id.
  t.tid AS tid, -- INTEGER: Thread id.
  t.comm AS comm, -- TEXT: The thread's name.
  t.process AS process, -- TEXT: The name of the process's main thread.
  t.cpu AS cpu, -- INTEGER: The CPU, if it was recorded.
  t.label_set AS label_set, -- INTEGER: Joins sample_labels, with run.
  c.samples AS samples, -- INTEGER: Number of samples.
  c.weight AS weight -- INTEGER: Their weight.
FROM _runs r
JOIN _events e ON e.run_id = r.id
JOIN _task_costs c ON c.event_id = e.id
JOIN _tasks t ON t.id = c.task_id;

CREATE TABLE _edge_costs (
  event_id INTEGER NOT NULL,
  caller_id INTEGER NOT NULL,
  callee_id INTEGER NOT NULL,
  samples INTEGER NOT NULL,
  weight INTEGER NOT NULL,
  PRIMARY KEY (event_id, caller_id, callee_id)
) WITHOUT ROWID;

-- One row per run, event, calling symbol and called symbol.
CREATE VIEW call_edges AS SELECT
  r.name AS run, -- TEXT: The run's name.
  e.name AS event, -- TEXT: The event's plain name.
  am.name AS caller_module, -- TEXT: The caller's module.
  a.function AS caller, -- TEXT: The calling function.
  bm.name AS callee_module, -- TEXT: The callee's module.
  b.function AS callee, -- TEXT: The called function.
  c.samples AS samples, -- INTEGER: Samples with this call in the stack, each counted once. For a histogram, the recorder's own count.
  c.weight AS weight, -- INTEGER: Their weight.
  am.build_id AS caller_build_id, -- TEXT: The key of the caller's binary.
  bm.build_id AS callee_build_id -- TEXT: The key of the callee's binary.
FROM _runs r
JOIN _events e ON e.run_id = r.id
JOIN _edge_costs c ON c.event_id = e.id
JOIN _functions a ON a.id = c.caller_id
JOIN _modules am ON am.id = a.module_id
JOIN _functions b ON b.id = c.callee_id
JOIN _modules bm ON bm.id = b.module_id;

CREATE TABLE _line_costs (
  event_id INTEGER NOT NULL,
  function_id INTEGER NOT NULL,
  position INTEGER NOT NULL,
  file_id INTEGER,
  line INTEGER,
  self_samples INTEGER NOT NULL,
  self_weight INTEGER NOT NULL,
  total_samples INTEGER,
  total_weight INTEGER,
  PRIMARY KEY (event_id, function_id, position)
) WITHOUT ROWID;

-- One row per run, event, function and source line.
CREATE VIEW line_costs AS SELECT
  r.name AS run, -- TEXT: The run's name.
  e.name AS event, -- TEXT: The event's plain name.
  m.build_id AS build_id, -- TEXT: The binary's key.
  m.name AS module, -- TEXT: The binary's name across builds.
  f.function AS function, -- TEXT: The symbol that ran, which the line may have been inlined into.
  p.path AS file, -- TEXT: The source file; NULL for the cost that has no line.
  c.line AS line, -- INTEGER: Line number, from 1.
  t.source AS source, -- TEXT: The line as written.
  c.self_samples AS self_samples, -- INTEGER: Samples whose innermost line this is.
  c.self_weight AS self_weight, -- INTEGER: Their weight.
  c.total_weight AS total_weight, -- INTEGER: Weight of samples with the line anywhere in the stack, each counted once; NULL for a histogram.
  c.total_samples AS total_samples -- INTEGER: The number of those samples.
FROM _runs r
JOIN _events e ON e.run_id = r.id
JOIN _line_costs c ON c.event_id = e.id
JOIN _functions f ON f.id = c.function_id
JOIN _modules m ON m.id = f.module_id
LEFT JOIN _files p ON p.id = c.file_id
LEFT JOIN _source_lines t ON t.file_id = c.file_id AND t.line = c.line;

-- A row also stands for the unsampled instructions after it, up to `last_address`. They are most of epm.
CREATE TABLE _address_costs (
  event_id INTEGER NOT NULL,
  function_id INTEGER NOT NULL,
  position INTEGER NOT NULL,
  address INTEGER,
  last_address INTEGER,
  file_offset INTEGER,
  file_id INTEGER,
  line INTEGER,
  col INTEGER,
  approximate INTEGER NOT NULL,
  samples INTEGER NOT NULL,
  weight INTEGER NOT NULL,
  PRIMARY KEY (event_id, function_id, position)
) WITHOUT ROWID;

-- One row per run, event and instruction: every sampled address, and the other instructions of hot functions at 0.
CREATE VIEW epm AS SELECT
  r.name AS run, -- TEXT: The run's name.
  e.name AS event, -- TEXT: The event's plain name.
  m.build_id AS build_id, -- TEXT: The binary's key.
  m.name AS module, -- TEXT: The binary's name across builds.
  f.function AS function, -- TEXT: The symbol that holds the instruction.
  coalesce(i.address, c.address) AS address, -- INTEGER: ELF virtual address, as objdump prints it; NULL while only file_offset is known.
  c.file_offset + coalesce(i.address - c.address, 0) AS file_offset, -- INTEGER: The same place as an offset into the file.
  i.mnemonic AS mnemonic, -- TEXT: The operation; NULL without the binary's code.
  i.operands AS operands, -- TEXT: Its operands.
  p.path AS file, -- TEXT: The innermost source file.
  CASE WHEN i.address > c.address THEN i.line ELSE c.line END AS line, -- INTEGER: The innermost line.
  CASE WHEN i.address > c.address THEN i.col ELSE c.col END AS col, -- INTEGER: The innermost column.
  t.source AS source, -- TEXT: That line as written.
  CASE WHEN i.address > c.address THEN 0 ELSE c.samples END AS samples, -- INTEGER: Samples at this address.
  CASE WHEN i.address > c.address THEN 0 ELSE c.weight END AS weight, -- INTEGER: Their weight.
  CASE WHEN i.address > c.address THEN 0 ELSE c.approximate END AS approximate -- INTEGER: 1 if the address has no line of its own and took the nearest before it.
FROM _runs r
JOIN _events e ON e.run_id = r.id
JOIN _address_costs c ON c.event_id = e.id
JOIN _functions f ON f.id = c.function_id
JOIN _modules m ON m.id = f.module_id
LEFT JOIN _instructions i ON i.module_id = f.module_id AND i.address BETWEEN c.address AND c.last_address
LEFT JOIN _files p ON p.id = CASE WHEN i.address > c.address THEN i.file_id ELSE c.file_id END
LEFT JOIN _source_lines t ON t.file_id = p.id AND t.line = CASE WHEN i.address > c.address THEN i.line ELSE c.line END;
