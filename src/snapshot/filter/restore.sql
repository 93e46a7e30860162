-- Turns a dataset's relations back into the private tables that a filter reads. Only sampled runs can be restored.
-- The sums are left out, as the filter works them out again.

-- Binaries go into plain tables first, which hide the views of these names until their rows are in the shared tables.
CREATE TEMP TABLE _functions (id INTEGER PRIMARY KEY, module_id INTEGER, function TEXT, name, base_name, origin, decl_file, decl_line);
CREATE INDEX _functions_by_name ON _functions (module_id, function);
CREATE TEMP TABLE _symbols (
  id INTEGER PRIMARY KEY, address, size, symbol, name, origin, code_hash, function_id, flags, placement_id AS (id), listed_id AS (id));
CREATE INDEX _symbols_in_order ON _symbols (placement_id, listed_id);
CREATE TEMP TABLE _files (id INTEGER PRIMARY KEY, module_id INTEGER, path TEXT, text_id, doubtful, repo_file, owners, UNIQUE (module_id, path));
CREATE TEMP TABLE _source_lines (file_id, line, source, PRIMARY KEY (file_id, line));
CREATE TEMP TABLE _inline_chains (id INTEGER PRIMARY KEY, innermost, chain TEXT);
CREATE TEMP TABLE _instructions (
  module_id, address, size, function_id, mnemonic, operands, target, target_name, file_id, line, col, chain_id,
  PRIMARY KEY (module_id, address));

INSERT INTO _modules (build_id, name, path, arch, build_id_source, evidence, settled, has_symbols, has_lines, has_inlines, has_code)
SELECT build_id, module, path, arch, build_id_source, iif(has_lines, 4, 3 * has_symbols), 1, has_symbols, has_lines, has_inlines, has_code
FROM modules;

INSERT INTO _functions
SELECT (m.id << 32) + row_number() OVER (PARTITION BY m.id) - 1, m.id, f.function, f.name, f.base_name, NULL, f.decl_file, f.decl_line
FROM source_functions f JOIN _modules m USING (build_id);

INSERT INTO _symbols
SELECT (m.id << 32) + row_number() OVER (PARTITION BY m.id) - 1, s.address, s.size, s.symbol, s.name,
  nullif(rtrim(substr(s.function, length(s.name) + 3), ']'), ''), s.code_hash, f.id, 0
FROM functions s JOIN _modules m USING (build_id) LEFT JOIN _functions f ON f.module_id = m.id AND f.function = s.function;

INSERT INTO _aliases SELECT m.id, a.address, a.symbol, a.alias FROM function_aliases a JOIN _modules m USING (build_id);

-- The texts themselves stay in the dataset.
INSERT OR IGNORE INTO _texts (hash, content) SELECT text_hash, x'' FROM source_files;

INSERT INTO _files
SELECT (m.id << 32) + row_number() OVER (PARTITION BY m.id) - 1, m.id, p.file, t.id, 0, r.repo_file, r.owners
FROM (
  SELECT build_id, file FROM stack_frames UNION SELECT build_id, file FROM instructions
  UNION SELECT build_id, file FROM source_lines UNION SELECT build_id, file FROM source_files
) p
JOIN _modules m USING (build_id)
LEFT JOIN source_files s USING (build_id, file)
LEFT JOIN (SELECT build_id, file, max(repo_file) AS repo_file, max(owners) AS owners FROM line_costs GROUP BY 1, 2) r USING (build_id, file)
LEFT JOIN _texts t ON t.hash = s.text_hash
WHERE p.file IS NOT NULL;

INSERT INTO _source_lines
SELECT p.id, l.line, l.source FROM source_lines l JOIN _modules m USING (build_id) JOIN _files p ON p.module_id = m.id AND p.path = l.file;

INSERT INTO _inline_chains
SELECT (m.id << 32) + row_number() OVER (PARTITION BY m.id) - 1, inlined_function, inline_chain
FROM (SELECT DISTINCT build_id, inlined_function, inline_chain FROM instructions WHERE inline_chain IS NOT NULL)
JOIN _modules m USING (build_id);
CREATE INDEX _chains_by_text ON _inline_chains (chain);

INSERT INTO _instructions
SELECT m.id, i.address, i.length, f.id, i.mnemonic, i.operands, i.target, i.target_name, p.id, i.line, i.col, c.id
FROM instructions i JOIN _modules m USING (build_id) JOIN _functions f ON f.module_id = m.id AND f.function = i.function
LEFT JOIN _files p ON p.module_id = m.id AND p.path = i.file
LEFT JOIN _inline_chains c ON c.chain = i.inline_chain AND c.id >> 32 = m.id;

INSERT INTO _segments
SELECT m.id, row_number() OVER (), min(e.file_offset), min(e.address), max(e.address) - min(e.address) + 1
FROM epm e JOIN _modules m USING (build_id) WHERE e.address - e.file_offset IS NOT NULL GROUP BY m.id, e.address - e.file_offset;

-- A step is a symbol of a stack with what was inlined into it. Equal steps are one location.
CREATE TEMP TABLE steps AS
SELECT stack_id, step, min(depth) AS depth, count(*) AS frames, build_id, address, file_offset,
  json_group_array(json_array(function, file, line, inlined) ORDER BY depth) AS described
FROM (SELECT *, sum(1 - inlined) OVER (PARTITION BY stack_id ORDER BY depth) - (1 - inlined) AS step FROM stack_frames)
GROUP BY stack_id, step;

CREATE TEMP TABLE places AS
SELECT (m.id << 32) + row_number() OVER (PARTITION BY m.id) - 1 AS id, m.id AS module_id, p.*
FROM (SELECT DISTINCT build_id, address, file_offset, described FROM steps) p JOIN _modules m USING (build_id);
CREATE INDEX places_by_step ON places (described, build_id, address, file_offset);

CREATE TEMP TABLE sampled AS
SELECT build_id, address, max(col) AS col, max(approximate) AS approximate FROM epm GROUP BY build_id, address;
CREATE INDEX sampled_by_address ON sampled (build_id, address);

INSERT INTO _frames
SELECT l.id, d.key, f.id, p.id, d.value ->> 2, iif(d.key = 0, s.col, NULL), d.value ->> 3
FROM places l CROSS JOIN json_each(l.described) d
JOIN _functions f ON f.module_id = l.module_id AND f.function = d.value ->> 0
LEFT JOIN _files p ON p.module_id = l.module_id AND p.path = d.value ->> 1
LEFT JOIN sampled s ON s.build_id = l.build_id AND s.address = l.address;

-- Form 3 is a position that is known only by its description.
INSERT INTO _locations
SELECT l.id, l.module_id, 3, l.id, NULL, l.address, l.file_offset, f.function_id, coalesce(s.approximate, 0)
FROM places l JOIN _frames f ON f.location_id = l.id AND NOT f.inlined
LEFT JOIN sampled s ON s.build_id = l.build_id AND s.address = l.address;

INSERT INTO _runs
SELECT NULL, run, digest, commit_sha, branch, recorded_at, ingested_at, format, host, arch, command, partial, NULL, NULL, 0, 'hot',
  1, 0, 1, 0, 1, 0, 1, 0
FROM runs WHERE run IN (SELECT run FROM events);

INSERT INTO _run_facts
SELECT r.id, benchmark, duration_ns, blocked_ns, preempted_ns, cpu_ns, 0, testbed, no_source IS 1, recorder
FROM runs JOIN _runs r ON r.name = run;
INSERT INTO _labels SELECT r.id, key, value FROM run_labels JOIN _runs r ON r.name = run;
INSERT INTO _origins SELECT r.id, o.rowid, origin, origin_digest, factor FROM run_origins o JOIN _runs r ON r.name = run;
INSERT INTO _sample_labels SELECT r.id, label_set, l.rowid, key, value, number, unit FROM sample_labels l JOIN _runs r ON r.name = run;
INSERT INTO _run_modules SELECT r.id, m.id, m.id, '', '[]' FROM run_modules JOIN _runs r ON r.name = run JOIN _modules m USING (build_id);

-- What concerns a module or a stack is found again from the samples that pass.
INSERT INTO _diagnostics
SELECT r.id, kind, module, count, message, 0 FROM diagnostics JOIN _runs r ON r.name = run WHERE module IS NULL AND kind <> 'truncated_stack';

INSERT INTO _events
SELECT NULL, r.id, event, raw_event, unit, pmu, precise_ip, stack_method, samples, weight,
  coalesce(common_name, event), coalesce(direction, 'lower_is_better'), coalesce(evidence, 'scaled'), sample_weight, base_weight
FROM events JOIN _runs r ON r.name = run;

INSERT INTO _event_facts
SELECT e.id, period, is_default IS 1 FROM events JOIN _runs r ON r.name = run JOIN _events e ON e.run_id = r.id AND e.name = event;

-- Each stack gets a chain of its own, under the same id.
CREATE TEMP VIEW located_steps AS
SELECT s.stack_id, s.step, s.depth, s.frames, l.id AS location_id
FROM steps s JOIN places l ON l.described = s.described AND l.build_id = s.build_id AND l.address IS s.address AND l.file_offset IS s.file_offset;

INSERT INTO _stacks
SELECT k.stack_id, e.id, s.location_id, s.frames, k.stack_id, n.id, k.samples, k.weight
FROM located_steps s JOIN stacks k USING (stack_id) JOIN _runs r ON r.name = k.run
JOIN _events e ON e.run_id = r.id AND e.name = k.event JOIN _endings n ON n.name = k.ending
WHERE s.step = 0;

INSERT INTO _links SELECT stack_id, iif(step = 0, -1, depth), iif(step = 0, NULL, location_id) FROM located_steps;

CREATE TEMP TABLE threads AS SELECT DISTINCT run, pid, tid, comm, process, cpu, label_set FROM samples ORDER BY run;
CREATE INDEX threads_by_task ON threads (run, tid, cpu, label_set);
INSERT INTO _tasks SELECT rowid, pid, tid, comm, process, cpu, label_set FROM threads;

INSERT INTO _sample_batches (id, stack_id, task_id, time_ns, weight)
SELECT s.rowid, s.stack_id, t.rowid, s.time_ns, s.weight
FROM samples s CROSS JOIN threads t
  ON (t.run, t.tid, t.cpu, t.label_set, t.pid, t.comm, t.process) IS (s.run, s.tid, s.cpu, s.label_set, s.pid, s.comm, s.process);

UPDATE _runs SET
  (first_sample, last_sample) = (SELECT min(rowid), max(rowid) FROM samples WHERE run = name),
  (first_stack, last_stack, first_chain, last_chain) = (SELECT min(stack_id), max(stack_id), min(stack_id), max(stack_id) FROM stacks WHERE run = name),
  (first_task, last_task) = (SELECT min(rowid), max(rowid) FROM threads WHERE run = name)
WHERE name IN (SELECT run FROM threads);
