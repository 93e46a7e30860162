-- Source files by their place in the repository, and the costs of its folders and owners.
-- Source text is stored once for a binary. A run that was stored with `--no-source` does not show it.

ALTER TABLE _module_files ADD COLUMN repo_file_id INTEGER;
-- NULL if there was no CODEOWNERS file, and the empty text if that gives the file to nobody.
ALTER TABLE _module_files ADD COLUMN owners_id INTEGER;

DROP VIEW _files;
CREATE VIEW _files AS SELECT
  f.id, f.module_id, (SELECT text FROM _strings WHERE id = f.path_id) AS path, f.text_id, f.doubtful,
  (SELECT text FROM _strings WHERE id = f.repo_file_id) AS repo_file, (SELECT text FROM _strings WHERE id = f.owners_id) AS owners
FROM _module_files f;

DROP VIEW source_lines;
-- One row per line of a binary's sampled functions.
CREATE VIEW source_lines AS SELECT
  m.build_id AS build_id, -- TEXT: The binary's key.
  p.path AS file, -- TEXT: The path in the debug information.
  t.line AS line, -- INTEGER: Line number, from 1.
  t.source AS source, -- TEXT: The line as written, indentation included.
  p.repo_file AS repo_file -- TEXT: The file's path from the repository's root, which is the same in every checkout; NULL for a file outside it.
FROM _modules m
JOIN _files p ON p.module_id = m.id
JOIN _source_lines t ON t.file_id = p.id
WHERE t.source IS NOT NULL;

DROP VIEW line_costs;
-- One row per run, event, function and source line.
CREATE VIEW line_costs AS SELECT
  n.run AS run, -- TEXT: The run's name.
  n.event AS event, -- TEXT: The event's plain name.
  n.build_id AS build_id, -- TEXT: The binary's key.
  n.module AS module, -- TEXT: The binary's name across builds.
  n.function AS function, -- TEXT: The symbol that ran, which the line may have been inlined into.
  (SELECT path FROM _files WHERE id = c.file_id) AS file, -- TEXT: The source file; NULL for the cost that has no line.
  c.line AS line, -- INTEGER: Line number, from 1.
  (SELECT t.source FROM _line_placements w CROSS JOIN _listed_lines t ON t.id = w.first_row + c.line - w.first_line
   WHERE w.file_id = c.file_id AND w.first_line BETWEEN c.line - 255 AND c.line AND NOT (SELECT no_source FROM _run_facts WHERE run_id = (SELECT run_id FROM _events WHERE id = n.event_id))) AS source, -- TEXT: The line as written.
  (SELECT coalesce(c.self_samples, n.self_samples) UNION ALL SELECT integer FROM _types) AS self_samples, -- INTEGER: Samples whose innermost line this is.
  (SELECT coalesce(c.self_weight, n.self_weight) UNION ALL SELECT integer FROM _types) AS self_weight, -- INTEGER: Their weight.
  (SELECT coalesce(c.total_weight, n.total_weight) UNION ALL SELECT integer FROM _types) AS total_weight, -- INTEGER: Weight of samples with the line anywhere in the stack, each counted once; NULL for a histogram.
  (SELECT coalesce(c.total_samples, n.total_samples) UNION ALL SELECT integer FROM _types) AS total_samples, -- INTEGER: The number of those samples.
  (SELECT repo_file FROM _files WHERE id = c.file_id) AS repo_file, -- TEXT: The file's path from the repository's root, which is the same in every checkout; NULL for a file outside it.
  (SELECT nullif(owners, '') FROM _files WHERE id = c.file_id UNION ALL SELECT text FROM _types) AS owners -- TEXT: The file's owners by CODEOWNERS, with a space between them.
FROM _nodes n
LEFT JOIN _line_costs c ON c.event_id = n.event_id AND c.function_id = n.function_id
WHERE n.by_source IN (0, 2);

DROP VIEW epm;
-- One row per run, event and instruction: every sampled address, and the other instructions of hot functions at 0.
CREATE VIEW epm AS SELECT
  r.name AS run, -- TEXT: The run's name.
  e.name AS event, -- TEXT: The event's plain name.
  m.build_id AS build_id, -- TEXT: The binary's key.
  m.name AS module, -- TEXT: The binary's name across builds.
  c.function AS function, -- TEXT: The symbol that holds the instruction.
  (SELECT c.address + c.further UNION ALL SELECT integer FROM _types) AS address, -- INTEGER: ELF virtual address, as objdump prints it; NULL while only file_offset is known.
  (SELECT c.file_offset + c.further UNION ALL SELECT integer FROM _types) AS file_offset, -- INTEGER: The same place as an offset into the file.
  (SELECT text FROM _strings WHERE id = c.mnemonic_id) AS mnemonic, -- TEXT: The operation; NULL without the binary's code.
  (SELECT replace(text, char(1), printf('%x', c.number)) FROM _strings WHERE id = c.operands_id UNION ALL SELECT text FROM _types) AS operands, -- TEXT: Its operands.
  (SELECT path FROM _files WHERE id = c.its_file_id) AS file, -- TEXT: The innermost source file.
  (SELECT c.its_line UNION ALL SELECT integer FROM _types) AS line, -- INTEGER: The innermost line.
  (SELECT iif(c.further, c.further_col, c.col) UNION ALL SELECT integer FROM _types) AS col, -- INTEGER: The innermost column.
  (SELECT t.source FROM _line_placements w CROSS JOIN _listed_lines t ON t.id = w.first_row + c.its_line - w.first_line
   WHERE w.file_id = c.its_file_id AND w.first_line BETWEEN c.its_line - 255 AND c.its_line AND NOT (SELECT no_source FROM _run_facts WHERE run_id = r.id)) AS source, -- TEXT: That line as written.
  (SELECT iif(c.further, 0, c.samples) UNION ALL SELECT integer FROM _types) AS samples, -- INTEGER: Samples at this address.
  (SELECT iif(c.further, 0, c.weight) UNION ALL SELECT integer FROM _types) AS weight, -- INTEGER: Their weight.
  (SELECT iif(c.further, 0, c.approximate) UNION ALL SELECT integer FROM _types) AS approximate, -- INTEGER: 1 if the address has no line of its own and took the nearest before it.
  (SELECT repo_file FROM _files WHERE id = c.its_file_id) AS repo_file -- TEXT: The file's path from the repository's root, which is the same in every checkout; NULL for a file outside it.
FROM _runs r
JOIN _events e ON e.run_id = r.id
JOIN (SELECT *, iif(further, further_file_id, file_id) AS its_file_id, iif(further, further_line, line) AS its_line FROM _spans) c
  ON c.event_id = e.id
JOIN _modules m ON m.id = c.module_id;

-- An area is a folder or an owner. A run with no file in a repository has no rows, as all its cost is outside.
CREATE TABLE _area_costs (
  event_id INTEGER NOT NULL,
  is_owner INTEGER NOT NULL,
  position INTEGER NOT NULL,
  name TEXT,
  self_samples INTEGER NOT NULL,
  self_weight INTEGER NOT NULL,
  within_samples INTEGER NOT NULL,
  within_weight INTEGER NOT NULL,
  total_samples INTEGER NOT NULL,
  total_weight INTEGER NOT NULL,
  PRIMARY KEY (event_id, is_owner, position)
) STRICT, WITHOUT ROWID;

-- One row per run, event and folder of the repository.
CREATE VIEW folder_costs AS SELECT
  r.name AS run, -- TEXT: The run's name.
  e.name AS event, -- TEXT: The event's plain name.
  c.name AS folder, -- TEXT: Such as `src/parser/`, or `./` for the root; NULL for all code outside the repository or without lines.
  (SELECT coalesce(c.self_samples, e.samples) UNION ALL SELECT integer FROM _types) AS self_samples, -- INTEGER: Samples whose innermost line is in one of the folder's own files.
  (SELECT coalesce(c.self_weight, e.weight) UNION ALL SELECT integer FROM _types) AS self_weight, -- INTEGER: Their weight.
  (SELECT coalesce(c.within_samples, e.samples) UNION ALL SELECT integer FROM _types) AS subtree_samples, -- INTEGER: The same with the files of its subfolders.
  (SELECT coalesce(c.within_weight, e.weight) UNION ALL SELECT integer FROM _types) AS subtree_weight, -- INTEGER: Their weight.
  (SELECT iif(r.histogram, NULL, coalesce(c.total_samples, e.samples)) UNION ALL SELECT integer FROM _types) AS total_samples, -- INTEGER: Samples with one of those files anywhere in the stack, each counted once; NULL for a histogram.
  (SELECT iif(r.histogram, NULL, coalesce(c.total_weight, e.weight)) UNION ALL SELECT integer FROM _types) AS total_weight -- INTEGER: Their weight.
FROM _runs r
JOIN _events e ON e.run_id = r.id
LEFT JOIN _area_costs c ON c.event_id = e.id AND c.is_owner = 0;

-- One row per run, event and owner in CODEOWNERS. A file with several owners counts for each of them.
CREATE VIEW owner_costs AS SELECT
  r.name AS run, -- TEXT: The run's name.
  e.name AS event, -- TEXT: The event's plain name.
  c.name AS owner, -- TEXT: A team, user or address; NULL for all code that has no owner.
  (SELECT coalesce(c.within_samples, e.samples) UNION ALL SELECT integer FROM _types) AS owned_samples, -- INTEGER: Samples whose innermost line is in one of the owner's files.
  (SELECT coalesce(c.within_weight, e.weight) UNION ALL SELECT integer FROM _types) AS owned_weight, -- INTEGER: Their weight.
  (SELECT iif(r.histogram, NULL, coalesce(c.total_samples, e.samples)) UNION ALL SELECT integer FROM _types) AS total_samples, -- INTEGER: Samples with one of those files anywhere in the stack, each counted once; NULL for a histogram.
  (SELECT iif(r.histogram, NULL, coalesce(c.total_weight, e.weight)) UNION ALL SELECT integer FROM _types) AS total_weight -- INTEGER: Their weight.
FROM _runs r
JOIN _events e ON e.run_id = r.id
LEFT JOIN _area_costs c ON c.event_id = e.id AND c.is_owner = 1;

ALTER TABLE _coverage_files ADD COLUMN repo_file TEXT;
ALTER TABLE _coverage_files ADD COLUMN owners TEXT;

DROP VIEW coverage_files;
-- One row per gcov run and source file.
CREATE VIEW coverage_files AS SELECT
  r.name AS run, -- TEXT: The run's name.
  p.path AS file, -- TEXT: The source file; absolute where the compiler's folder is known.
  p.lines AS lines, -- INTEGER: Its executable lines.
  p.lines_executed AS lines_executed, -- INTEGER: Those of them that ran.
  p.executions AS line_executions, -- INTEGER: The sum of their counts.
  (SELECT p.text_id IS NOT NULL UNION ALL SELECT integer FROM _types) AS has_source, -- INTEGER: 1 if its text is stored.
  (SELECT hash FROM _texts WHERE id = p.text_id) AS text_hash, -- TEXT: Hash of that text.
  p.repo_file AS repo_file, -- TEXT: The file's path from the repository's root, which is the same in every checkout; NULL for a file outside it.
  (SELECT nullif(p.owners, '') UNION ALL SELECT text FROM _types) AS owners -- TEXT: The file's owners by CODEOWNERS, with a space between them.
FROM _runs r
JOIN _coverage_files p ON p.run_id = r.id;
