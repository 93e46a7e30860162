-- Reads the shared tables. The private views keep the names and columns that format 1 had as tables, so that
-- both formats are read by the same code. The public ones are described where they were first defined.
--
-- SQLite cannot look into a view of several tables that is on the right of a LEFT JOIN, and would read all of it.
-- So what may be missing is fetched by a subquery.

DROP TABLE _functions;
CREATE VIEW _functions AS SELECT
  f.id, f.module_id, l.text AS function,
  (SELECT text FROM _strings WHERE id = f.name_id) AS name,
  (SELECT text FROM _strings WHERE id = f.base_name_id) AS base_name,
  (SELECT text FROM _strings WHERE id = f.origin_id) AS origin,
  (SELECT text FROM _strings WHERE id = f.decl_file_id) AS decl_file,
  f.decl_line
FROM _module_functions f JOIN _strings l ON l.id = f.label_id;

DROP TABLE _files;
CREATE VIEW _files AS
SELECT f.id, f.module_id, (SELECT text FROM _strings WHERE id = f.path_id) AS path, f.text_id, f.doubtful FROM _module_files f;

DROP TABLE _inline_chains;
CREATE VIEW _inline_chains AS SELECT
  id, (SELECT substr(s.text, 1, instr(s.text || char(10), char(10)) - 1) UNION ALL SELECT text FROM _types) AS innermost, text AS chain
FROM _strings s;

DROP TABLE _symbols;
CREATE VIEW _symbols AS SELECT
  p.id + s.id - p.first_row AS id,
  (SELECT p.address + s.distance UNION ALL SELECT integer FROM _types) AS address,
  s.size, s.symbol,
  (SELECT coalesce(s.name, s.symbol) UNION ALL SELECT text FROM _types) AS name,
  s.origin, s.code_hash, u.function_id, coalesce(u.flags, 0) + s.is_loose AS flags, p.id AS placement_id, s.id AS listed_id
FROM _symbol_placements p
CROSS JOIN _listed_symbols s ON s.id BETWEEN p.first_row AND p.first_row + 4095
LEFT JOIN _symbol_uses u ON u.id = p.id + s.id - p.first_row;

DROP TABLE _instructions;
CREATE VIEW _instructions AS SELECT
  p.module_id,
  (SELECT p.address + (i.id - p.first_row) UNION ALL SELECT integer FROM _types) AS address,
  i.size, p.function_id,
  (SELECT text FROM _strings WHERE id = i.mnemonic_id) AS mnemonic,
  (SELECT replace(text, char(1), printf('%x', coalesce(p.address + i.jump, CAST(substr(p.numbers, i.slot * p.width + 1, p.width) AS INTEGER))))
   FROM _strings WHERE id = i.operands_id UNION ALL SELECT text FROM _types) AS operands,
  (SELECT coalesce(p.address + i.jump, CAST(substr(p.numbers, i.slot * p.width + 1, p.width) AS INTEGER))
   WHERE i.has_target UNION ALL SELECT integer FROM _types) AS target,
  (SELECT text FROM _strings WHERE id = i.target_name_id) AS target_name,
  p.module_id * 4294967296 + CAST(substr(p.numbers, i.file_slot * p.width + 1, p.width) AS INTEGER) AS file_id,
  (SELECT i.line + CAST(substr(p.numbers, (i.file_slot + 1) * p.width + 1, p.width) AS INTEGER) UNION ALL SELECT integer FROM _types) AS line,
  i.col, i.chain_id
FROM _code_placements p CROSS JOIN _listed_instructions i ON i.id BETWEEN p.first_row AND p.first_row + p.reach;

DROP TABLE _source_lines;
CREATE VIEW _source_lines AS
SELECT p.file_id, (SELECT p.first_line + t.id - p.first_row UNION ALL SELECT integer FROM _types) AS line, t.source
FROM _line_placements p CROSS JOIN _listed_lines t ON t.id BETWEEN p.first_row AND p.first_row + 255;

DROP VIEW functions;
CREATE VIEW functions AS SELECT
  m.build_id, m.name AS module,
  (SELECT coalesce((SELECT function FROM _functions WHERE id = s.function_id), s.name || ' [' || s.origin || ']', s.name)
   UNION ALL SELECT text FROM _types) AS function,
  s.name, (SELECT decl_file FROM _functions WHERE id = s.function_id) AS decl_file, s.symbol, s.address, s.size, s.code_hash
FROM _modules m
JOIN _symbols s ON s.placement_id BETWEEN m.id * 4294967296 AND m.id * 4294967296 + 4294967295;

DROP VIEW instructions;
CREATE VIEW instructions AS SELECT
  m.build_id, i.address, f.function, i.mnemonic, i.operands, (SELECT path FROM _files WHERE id = i.file_id) AS file, i.line, i.col,
  i.size AS length, i.target, i.target_name,
  (SELECT innermost FROM _inline_chains WHERE id = i.chain_id) AS inlined_function,
  (SELECT chain FROM _inline_chains WHERE id = i.chain_id) AS inline_chain
FROM _modules m
JOIN _functions f ON f.module_id = m.id
JOIN _instructions i ON i.function_id = f.id;

DROP VIEW samples;
CREATE VIEW samples AS SELECT
  r.name AS run, e.name AS event, s.time_ns, t.pid, t.tid, t.comm, t.cpu, s.weight, s.stack_id, m.build_id, m.name AS module,
  n.text AS function, l.address, l.file_offset, t.process, t.label_set
FROM _runs r
JOIN _samples s ON s.id BETWEEN r.first_sample AND r.last_sample
JOIN _stacks k ON k.id = s.stack_id
JOIN _events e ON e.id = k.event_id
LEFT JOIN _tasks t ON t.id = s.task_id
LEFT JOIN _locations l ON l.id = k.location_id
LEFT JOIN _modules m ON m.id = l.module_id
LEFT JOIN _module_functions f ON f.id = l.function_id
LEFT JOIN _strings n ON n.id = f.label_id;

-- `by_source` is 2 where a function costs the same as a symbol and as a source function. No percentage is stored.
CREATE VIEW _nodes AS SELECT
  r.name AS run, e.name AS event, m.build_id, m.name AS module, f.function, c.self_samples, c.self_weight,
  (SELECT 100.0 * c.self_weight / e.weight UNION ALL SELECT real FROM _types) AS self_pct,
  c.total_samples, c.total_weight,
  (SELECT 100.0 * c.total_weight / e.weight UNION ALL SELECT real FROM _types) AS total_pct,
  c.by_source, c.event_id, c.function_id
FROM _runs r
JOIN _events e ON e.run_id = r.id
JOIN _function_costs c ON c.event_id = e.id
JOIN _functions f ON f.id = c.function_id
JOIN _modules m ON m.id = f.module_id;

DROP VIEW function_nodes;
CREATE VIEW function_nodes AS
SELECT run, event, build_id, module, function, self_samples, self_weight, self_pct, total_samples, total_weight, total_pct
FROM _nodes WHERE by_source IN (0, 2);

DROP VIEW inline_nodes;
CREATE VIEW inline_nodes AS
SELECT run, event, build_id, module, function, self_samples, self_weight, self_pct, total_samples, total_weight, total_pct
FROM _nodes WHERE by_source IN (1, 2);

-- A function with no lines has no rows in _line_costs, as its one row would repeat its costs.
DROP VIEW line_costs;
CREATE VIEW line_costs AS SELECT
  n.run, n.event, n.build_id, n.module, n.function, (SELECT path FROM _files WHERE id = c.file_id) AS file, c.line,
  (SELECT t.source FROM _line_placements w CROSS JOIN _listed_lines t ON t.id = w.first_row + c.line - w.first_line
   WHERE w.file_id = c.file_id AND w.first_line BETWEEN c.line - 255 AND c.line) AS source,
  (SELECT coalesce(c.self_samples, n.self_samples) UNION ALL SELECT integer FROM _types) AS self_samples,
  (SELECT coalesce(c.self_weight, n.self_weight) UNION ALL SELECT integer FROM _types) AS self_weight,
  (SELECT coalesce(c.total_weight, n.total_weight) UNION ALL SELECT integer FROM _types) AS total_weight,
  (SELECT coalesce(c.total_samples, n.total_samples) UNION ALL SELECT integer FROM _types) AS total_samples
FROM _nodes n
LEFT JOIN _line_costs c ON c.event_id = n.event_id AND c.function_id = n.function_id
WHERE n.by_source IN (0, 2);

-- The instructions that each row of _address_costs stands for. `further` is the distance from its own address.
CREATE VIEW _spans AS SELECT
  c.*, f.module_id, f.function, coalesce(p.address - c.address + i.id - p.first_row, 0) AS further, i.mnemonic_id, i.operands_id,
  coalesce(p.address + i.jump, CAST(substr(p.numbers, i.slot * p.width + 1, p.width) AS INTEGER)) AS number,
  f.module_id * 4294967296 + CAST(substr(p.numbers, i.file_slot * p.width + 1, p.width) AS INTEGER) AS further_file_id,
  i.line + CAST(substr(p.numbers, (i.file_slot + 1) * p.width + 1, p.width) AS INTEGER) AS further_line,
  i.col AS further_col
FROM _address_costs c
JOIN _functions f ON f.id = c.function_id
LEFT JOIN _code_placements p ON p.module_id = f.module_id AND p.address + p.reach >= c.address AND p.address BETWEEN
  (SELECT max(address) FROM _code_placements WHERE module_id = f.module_id AND address <= c.address) AND c.last_address
LEFT JOIN _listed_instructions i
  ON i.id BETWEEN p.first_row + max(c.address - p.address, 0) AND p.first_row + min(c.last_address - p.address, p.reach);

DROP VIEW epm;
CREATE VIEW epm AS SELECT
  r.name AS run, e.name AS event, m.build_id, m.name AS module, c.function,
  (SELECT c.address + c.further UNION ALL SELECT integer FROM _types) AS address,
  (SELECT c.file_offset + c.further UNION ALL SELECT integer FROM _types) AS file_offset,
  (SELECT text FROM _strings WHERE id = c.mnemonic_id) AS mnemonic,
  (SELECT replace(text, char(1), printf('%x', c.number)) FROM _strings WHERE id = c.operands_id UNION ALL SELECT text FROM _types) AS operands,
  (SELECT path FROM _files WHERE id = c.its_file_id) AS file,
  (SELECT c.its_line UNION ALL SELECT integer FROM _types) AS line,
  (SELECT iif(c.further, c.further_col, c.col) UNION ALL SELECT integer FROM _types) AS col,
  (SELECT t.source FROM _line_placements w CROSS JOIN _listed_lines t ON t.id = w.first_row + c.its_line - w.first_line
   WHERE w.file_id = c.its_file_id AND w.first_line BETWEEN c.its_line - 255 AND c.its_line) AS source,
  (SELECT iif(c.further, 0, c.samples) UNION ALL SELECT integer FROM _types) AS samples,
  (SELECT iif(c.further, 0, c.weight) UNION ALL SELECT integer FROM _types) AS weight,
  (SELECT iif(c.further, 0, c.approximate) UNION ALL SELECT integer FROM _types) AS approximate
FROM _runs r
JOIN _events e ON e.run_id = r.id
JOIN (SELECT *, iif(further, further_file_id, file_id) AS its_file_id, iif(further, further_line, line) AS its_line FROM _spans) c
  ON c.event_id = e.id
JOIN _modules m ON m.id = c.module_id;
