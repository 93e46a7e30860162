-- Gives each computed column a declared type, which BI tools need and which makes `line = '16'` match.
--
-- The files of this folder only add tables and replace views. A format 1 file can therefore be read as it is, with
-- them laid over it as temporary objects. Those in `shared` come last, and only in a migration.
-- An INSERT is then left out, and must be one line.
--
-- SQLite 3.40 declares no type for an expression, not even for a CAST. It does for a subquery, and takes
-- that from its last SELECT. So `(SELECT x UNION ALL SELECT integer FROM _types)` is x as an INTEGER.
-- The table is always empty, and is never opened.
CREATE TABLE _types (integer INTEGER, real REAL, text TEXT);

DROP VIEW functions;
-- One row per symbol of a binary, sampled or not. Of the kernel, only those in a stack.
CREATE VIEW functions AS SELECT
  m.build_id AS build_id, -- TEXT: The binary's key.
  m.name AS module, -- TEXT: The binary's name across builds.
  (SELECT coalesce(f.function, s.name || ' [' || s.origin || ']', s.name) UNION ALL SELECT text FROM _types) AS function, -- TEXT: Demangled, without hash or clone suffix, with its file appended if it has a namesake.
  s.name AS name, -- TEXT: The same without the file.
  f.decl_file AS decl_file, -- TEXT: The file that defines it; may be NULL if no run met it.
  s.symbol AS symbol, -- TEXT: The raw name in the symbol table.
  s.address AS address, -- INTEGER: ELF virtual address of its first byte; NULL if only a profile named it.
  s.size AS size, -- INTEGER: Its length in bytes.
  s.code_hash AS code_hash -- INTEGER: Hash of its code that ignores where things were placed; NULL if not computed.
FROM _modules m
JOIN _symbols s ON s.id BETWEEN m.id * 4294967296 AND m.id * 4294967296 + 4294967295
LEFT JOIN _functions f ON f.id = s.function_id;

DROP VIEW stack_frames;
-- One row per frame of a stack, inlined ones too.
CREATE VIEW stack_frames AS SELECT
  k.id AS stack_id, -- INTEGER: Joins samples and stacks; good for nothing else.
  (SELECT f.level + CASE WHEN c.depth < 0 THEN 0 ELSE k.leaf_frames + c.depth END UNION ALL SELECT integer FROM _types) AS depth, -- INTEGER: 0 at the innermost frame.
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

DROP VIEW epm;
-- One row per run, event and instruction: every sampled address, and the other instructions of hot functions at 0.
CREATE VIEW epm AS SELECT
  r.name AS run, -- TEXT: The run's name.
  e.name AS event, -- TEXT: The event's plain name.
  m.build_id AS build_id, -- TEXT: The binary's key.
  m.name AS module, -- TEXT: The binary's name across builds.
  f.function AS function, -- TEXT: The symbol that holds the instruction.
  (SELECT coalesce(i.address, c.address) UNION ALL SELECT integer FROM _types) AS address, -- INTEGER: ELF virtual address, as objdump prints it; NULL while only file_offset is known.
  (SELECT c.file_offset + coalesce(i.address - c.address, 0) UNION ALL SELECT integer FROM _types) AS file_offset, -- INTEGER: The same place as an offset into the file.
  i.mnemonic AS mnemonic, -- TEXT: The operation; NULL without the binary's code.
  i.operands AS operands, -- TEXT: Its operands.
  p.path AS file, -- TEXT: The innermost source file.
  (SELECT CASE WHEN i.address > c.address THEN i.line ELSE c.line END UNION ALL SELECT integer FROM _types) AS line, -- INTEGER: The innermost line.
  (SELECT CASE WHEN i.address > c.address THEN i.col ELSE c.col END UNION ALL SELECT integer FROM _types) AS col, -- INTEGER: The innermost column.
  t.source AS source, -- TEXT: That line as written.
  (SELECT CASE WHEN i.address > c.address THEN 0 ELSE c.samples END UNION ALL SELECT integer FROM _types) AS samples, -- INTEGER: Samples at this address.
  (SELECT CASE WHEN i.address > c.address THEN 0 ELSE c.weight END UNION ALL SELECT integer FROM _types) AS weight, -- INTEGER: Their weight.
  (SELECT CASE WHEN i.address > c.address THEN 0 ELSE c.approximate END UNION ALL SELECT integer FROM _types) AS approximate -- INTEGER: 1 if the address has no line of its own and took the nearest before it.
FROM _runs r
JOIN _events e ON e.run_id = r.id
JOIN _address_costs c ON c.event_id = e.id
JOIN _functions f ON f.id = c.function_id
JOIN _modules m ON m.id = f.module_id
LEFT JOIN _instructions i ON i.module_id = f.module_id AND i.address BETWEEN c.address AND c.last_address
LEFT JOIN _files p ON p.id = CASE WHEN i.address > c.address THEN i.file_id ELSE c.file_id END
LEFT JOIN _source_lines t ON t.file_id = p.id AND t.line = CASE WHEN i.address > c.address THEN i.line ELSE c.line END;

DROP VIEW coverage_objects;
-- One row per gcov run and object file.
CREATE VIEW coverage_objects AS SELECT
  r.name AS run, -- TEXT: The run's name.
  o.name AS object, -- TEXT: The path of its gcda within the profile, without the extension.
  o.version AS version, -- TEXT: The GCC version whose layout its files have, such as 12.2. clang 14 writes 4.8.
  o.runs AS program_runs, -- INTEGER: How many runs of the program its counts add up.
  o.has_counts AS has_counts, -- INTEGER: 1 if it has a gcda; without one it never ran.
  (SELECT o.graph_id IS NOT NULL UNION ALL SELECT integer FROM _types) AS has_lines -- INTEGER: 1 if it has a gcno; without one it has no names and no lines.
FROM _runs r
JOIN _coverage_objects o ON o.run_id = r.id;

DROP VIEW coverage_files;
-- One row per gcov run and source file.
CREATE VIEW coverage_files AS SELECT
  r.name AS run, -- TEXT: The run's name.
  p.path AS file, -- TEXT: The source file; absolute where the compiler's folder is known.
  p.lines AS lines, -- INTEGER: Its executable lines.
  p.lines_executed AS lines_executed, -- INTEGER: Those of them that ran.
  p.executions AS line_executions, -- INTEGER: The sum of their counts.
  (SELECT p.text_id IS NOT NULL UNION ALL SELECT integer FROM _types) AS has_source, -- INTEGER: 1 if its text is stored.
  (SELECT hash FROM _texts WHERE id = p.text_id) AS text_hash -- TEXT: Hash of that text.
FROM _runs r
JOIN _coverage_files p ON p.run_id = r.id;

DROP VIEW coverage_lines;
-- One row per gcov run, source file and executable line, summed over the objects that hold it.
CREATE VIEW coverage_lines AS SELECT
  r.name AS run, -- TEXT: The run's name.
  p.path AS file, -- TEXT: The source file; absolute where the compiler's folder is known.
  (SELECT l.id % 4294967296 UNION ALL SELECT integer FROM _types) AS line, -- INTEGER: Line number, from 1.
  t.source AS source, -- TEXT: The line as written; NULL if the file was not found.
  l.count AS count, -- INTEGER: How often it ran, as gcov counts.
  f.function AS function -- TEXT: The function that it is written in, or else one that it was inlined into. Of a template's instances, the first.
FROM _runs r
JOIN _coverage_files p ON p.run_id = r.id
JOIN _coverage_lines l ON l.id BETWEEN p.id * 4294967296 AND p.id * 4294967296 + 4294967295
LEFT JOIN _coverage_functions f ON f.id = l.function_id
LEFT JOIN _coverage_sources t ON t.id = p.text_id * 4294967296 + l.id % 4294967296;

DROP VIEW coverage_arcs;
-- One row per gcov run, object and arc of a function's flow graph.
CREATE VIEW coverage_arcs AS SELECT
  r.name AS run, -- TEXT: The run's name.
  o.name AS object, -- TEXT: The object file, as in coverage_objects.
  p.path AS file, -- TEXT: The file that defines the function.
  f.function AS function, -- TEXT: The function's name across builds.
  (SELECT a.id % 4294967296 UNION ALL SELECT integer FROM _types) AS arc, -- INTEGER: The arc's number within the object.
  a.from_block AS from_block, -- INTEGER: The basic block that it leaves. Block 0 is the function's entry.
  a.to_block AS to_block, -- INTEGER: The block that it enters. Block 1 is the exit; before GCC 4.8 the last one is.
  a.line AS line, -- INTEGER: The highest line, in that file, of the block that it leaves; NULL if that has none.
  (SELECT CAST(substr(c.digits, (a.id % 4294967296 - c.first_arc) * c.width + 1, c.width) AS INTEGER) UNION ALL SELECT integer FROM _types) AS count, -- INTEGER: How often it was taken.
  (SELECT 1 - a.flags % 2 UNION ALL SELECT integer FROM _types) AS measured, -- INTEGER: 1 if it has a counter; the other counts follow from the graph.
  (SELECT a.flags / 2 % 2 UNION ALL SELECT integer FROM _types) AS fake, -- INTEGER: 1 if it stands for a call that does not return.
  (SELECT a.flags / 4 % 2 UNION ALL SELECT integer FROM _types) AS fallthrough -- INTEGER: 1 if it is taken without a jump.
FROM _runs r
JOIN _coverage_objects o ON o.run_id = r.id
JOIN _coverage_arc_counts c ON c.id BETWEEN o.id * 4294967296 AND o.id * 4294967296 + 4294967295
JOIN _coverage_arcs a ON a.id BETWEEN o.graph_id * 4294967296 + c.first_arc AND o.graph_id * 4294967296 + c.last_arc
JOIN _coverage_functions f ON f.id = c.function_id
JOIN _coverage_files p ON p.id = c.function_id / 4294967296;
