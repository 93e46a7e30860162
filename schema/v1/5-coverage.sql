-- Execution counts from gcov files.
--
-- An object's gcda and gcno are kept whole, and every other row follows from them. A flow graph is
-- stored once however many runs use it. A key said to be "within" a row is that row's id times 2^32
-- plus a number, so that what belongs to the row is one range of the table.

CREATE TABLE _coverage_graphs (
  id INTEGER PRIMARY KEY,
  hash TEXT NOT NULL UNIQUE,
  gcno BLOB NOT NULL -- compressed with zstd
) STRICT;

CREATE TABLE _coverage_objects (
  id INTEGER PRIMARY KEY,
  run_id INTEGER NOT NULL,
  name TEXT NOT NULL,
  version TEXT NOT NULL,
  runs INTEGER NOT NULL,
  has_counts INTEGER NOT NULL,
  graph_id INTEGER,
  -- Where the compiler ran, as found at ingest, for a gcno that does not say.
  directory TEXT,
  imports TEXT,
  gcda BLOB,
  UNIQUE (run_id, name)
) STRICT;

-- One row per gcov run and object file.
CREATE VIEW coverage_objects AS SELECT
  r.name AS run, -- TEXT: The run's name.
  o.name AS object, -- TEXT: The path of its gcda within the profile, without the extension.
  o.version AS version, -- TEXT: The GCC version whose layout its files have, such as 12.2. clang 14 writes 4.8.
  o.runs AS program_runs, -- INTEGER: How many runs of the program its counts add up.
  o.has_counts AS has_counts, -- INTEGER: 1 if it has a gcda; without one it never ran.
  o.graph_id IS NOT NULL AS has_lines -- INTEGER: 1 if it has a gcno; without one it has no names and no lines.
FROM _runs r
JOIN _coverage_objects o ON o.run_id = r.id;

CREATE TABLE _coverage_files (
  id INTEGER PRIMARY KEY,
  run_id INTEGER NOT NULL,
  path TEXT NOT NULL,
  text_id INTEGER,
  lines INTEGER NOT NULL,
  lines_executed INTEGER NOT NULL,
  executions INTEGER NOT NULL,
  UNIQUE (run_id, path)
) STRICT;

-- One row per gcov run and source file.
CREATE VIEW coverage_files AS SELECT
  r.name AS run, -- TEXT: The run's name.
  p.path AS file, -- TEXT: The source file; absolute where the compiler's folder is known.
  p.lines AS lines, -- INTEGER: Its executable lines.
  p.lines_executed AS lines_executed, -- INTEGER: Those of them that ran.
  p.executions AS line_executions, -- INTEGER: The sum of their counts.
  p.text_id IS NOT NULL AS has_source -- INTEGER: 1 if its text is stored.
FROM _runs r
JOIN _coverage_files p ON p.run_id = r.id;

CREATE TABLE _coverage_functions (
  id INTEGER PRIMARY KEY, -- within its file
  function TEXT NOT NULL,
  symbol TEXT NOT NULL,
  start_line INTEGER NOT NULL,
  end_line INTEGER NOT NULL,
  calls INTEGER NOT NULL,
  line_executions INTEGER NOT NULL,
  block_executions INTEGER NOT NULL
) STRICT;

-- One row per gcov run, source file and function, summed over the objects that hold it.
CREATE VIEW coverage_functions AS SELECT
  r.name AS run, -- TEXT: The run's name.
  p.path AS file, -- TEXT: The file that defines it.
  f.function AS function, -- TEXT: The name across builds: demangled, without clone suffix.
  f.start_line AS start_line, -- INTEGER: Its first line.
  f.end_line AS end_line, -- INTEGER: Its last line; the last executable one for clang and before GCC 8.
  f.calls AS calls, -- INTEGER: How often it was entered. A call that was inlined before counting is not included.
  f.line_executions AS line_executions, -- INTEGER: The sum of its lines' counts. Over a run, these add up to the sum of coverage_lines.count.
  f.block_executions AS block_executions, -- INTEGER: The sum of its basic blocks' counts.
  f.symbol AS symbol -- TEXT: The raw name; the first, if several share the name across builds.
FROM _runs r
JOIN _coverage_files p ON p.run_id = r.id
JOIN _coverage_functions f ON f.id BETWEEN p.id * 4294967296 AND p.id * 4294967296 + 4294967295;

CREATE TABLE _coverage_lines (
  id INTEGER PRIMARY KEY, -- the line's number, within its file
  function_id INTEGER NOT NULL,
  count INTEGER NOT NULL
) STRICT;

-- The executable lines of a text, shared by the runs that have that text.
CREATE TABLE _coverage_sources (
  id INTEGER PRIMARY KEY, -- the line's number, within its row of _texts
  source TEXT NOT NULL
) STRICT;

-- One row per gcov run, source file and executable line, summed over the objects that hold it.
CREATE VIEW coverage_lines AS SELECT
  r.name AS run, -- TEXT: The run's name.
  p.path AS file, -- TEXT: The source file; absolute where the compiler's folder is known.
  l.id % 4294967296 AS line, -- INTEGER: Line number, from 1.
  t.source AS source, -- TEXT: The line as written; NULL if the file was not found.
  l.count AS count, -- INTEGER: How often it ran, as gcov counts.
  f.function AS function -- TEXT: The function that it is written in, or else one that it was inlined into. Of a template's instances, the first.
FROM _runs r
JOIN _coverage_files p ON p.run_id = r.id
JOIN _coverage_lines l ON l.id BETWEEN p.id * 4294967296 AND p.id * 4294967296 + 4294967295
LEFT JOIN _coverage_functions f ON f.id = l.function_id
LEFT JOIN _coverage_sources t ON t.id = p.text_id * 4294967296 + l.id % 4294967296;

CREATE TABLE _coverage_arcs (
  id INTEGER PRIMARY KEY, -- within its graph
  from_block INTEGER NOT NULL,
  to_block INTEGER NOT NULL,
  flags INTEGER NOT NULL,
  line INTEGER
) STRICT;

-- The counts of consecutive arcs of one function, each as `width` decimal digits. A row for each
-- arc would be most of what a merge writes.
CREATE TABLE _coverage_arc_counts (
  id INTEGER PRIMARY KEY, -- within its object
  function_id INTEGER NOT NULL,
  first_arc INTEGER NOT NULL,
  last_arc INTEGER NOT NULL,
  width INTEGER NOT NULL,
  digits TEXT NOT NULL
) STRICT;

-- One row per gcov run, object and arc of a function's flow graph.
CREATE VIEW coverage_arcs AS SELECT
  r.name AS run, -- TEXT: The run's name.
  o.name AS object, -- TEXT: The object file, as in coverage_objects.
  p.path AS file, -- TEXT: The file that defines the function.
  f.function AS function, -- TEXT: The function's name across builds.
  a.id % 4294967296 AS arc, -- INTEGER: The arc's number within the object.
  a.from_block AS from_block, -- INTEGER: The basic block that it leaves. Block 0 is the function's entry.
  a.to_block AS to_block, -- INTEGER: The block that it enters. Block 1 is the exit; before GCC 4.8 the last one is.
  a.line AS line, -- INTEGER: The highest line, in that file, of the block that it leaves; NULL if that has none.
  CAST(substr(c.digits, (a.id % 4294967296 - c.first_arc) * c.width + 1, c.width) AS INTEGER) AS count, -- INTEGER: How often it was taken.
  1 - a.flags % 2 AS measured, -- INTEGER: 1 if it has a counter; the other counts follow from the graph.
  a.flags / 2 % 2 AS fake, -- INTEGER: 1 if it stands for a call that does not return.
  a.flags / 4 % 2 AS fallthrough -- INTEGER: 1 if it is taken without a jump.
FROM _runs r
JOIN _coverage_objects o ON o.run_id = r.id
JOIN _coverage_arc_counts c ON c.id BETWEEN o.id * 4294967296 AND o.id * 4294967296 + 4294967295
JOIN _coverage_arcs a ON a.id BETWEEN o.graph_id * 4294967296 + c.first_arc AND o.graph_id * 4294967296 + c.last_arc
JOIN _coverage_functions f ON f.id = c.function_id
JOIN _coverage_files p ON p.id = c.function_id / 4294967296;

CREATE TABLE _coverage_values (
  id INTEGER PRIMARY KEY, -- within its object
  ident INTEGER NOT NULL,
  function_id INTEGER,
  kind TEXT NOT NULL,
  site INTEGER NOT NULL,
  value INTEGER,
  count INTEGER,
  total INTEGER
) STRICT;

-- One row per gcov run, object, function and value that `-fprofile-generate` counted. Counters at zero have no row.
CREATE VIEW coverage_values AS SELECT
  r.name AS run, -- TEXT: The run's name.
  o.name AS object, -- TEXT: The object file, as in coverage_objects.
  p.path AS file, -- TEXT: The file that defines the function; NULL without a gcno.
  f.function AS function, -- TEXT: The function's name across builds; NULL without a gcno.
  v.ident AS ident, -- INTEGER: The compiler's number for the function.
  v.kind AS kind, -- TEXT: The kind of counter, such as topn, indirect_call, average or time. An object without a gcno has its bare arcs here too.
  v.site AS site, -- INTEGER: The place's number among those of its kind in the function.
  v.value AS value, -- INTEGER: What was seen: an operand, a callee, a sum, a set of bits or a rank. NULL for a plain count.
  v.count AS count, -- INTEGER: How often; NULL for bits and ranks.
  v.total AS total -- INTEGER: How often the place ran, for kinds that keep that. Negative if values were dropped.
FROM _runs r
JOIN _coverage_objects o ON o.run_id = r.id
JOIN _coverage_values v ON v.id BETWEEN o.id * 4294967296 AND o.id * 4294967296 + 4294967295
LEFT JOIN _coverage_functions f ON f.id = v.function_id
LEFT JOIN _coverage_files p ON p.id = v.function_id / 4294967296;
