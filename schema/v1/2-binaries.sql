-- What is known about a binary, stored once however many runs use it.
--
-- The id of a symbol, function, file, location or inline chain is its module's id times 2^32 plus
-- its place in the module. A module's rows are therefore one range of each primary key.

CREATE TABLE _modules (
  id INTEGER PRIMARY KEY,
  build_id TEXT NOT NULL UNIQUE,
  -- The id padded or cut to 20 bytes, which is all that some recordings hold. NULL for derived keys.
  short_id TEXT,
  name TEXT NOT NULL,
  path TEXT,
  arch TEXT,
  build_id_source TEXT NOT NULL,
  -- Tells apart different code under one build-id.
  code_hash TEXT,
  -- Rank of the best source of names seen so far; a better one replaces the names.
  evidence INTEGER NOT NULL,
  -- 0 while some location was resolved with less than that.
  settled INTEGER NOT NULL,
  has_symbols INTEGER NOT NULL,
  has_lines INTEGER NOT NULL,
  has_inlines INTEGER NOT NULL,
  has_code INTEGER NOT NULL,
  -- COUNT:HASH of the symbol table's functions. Tells apart equal code under other names.
  names_hash TEXT
) STRICT;
CREATE INDEX _modules_by_short_id ON _modules (short_id);

-- One row per binary.
CREATE VIEW modules AS SELECT
  m.build_id AS build_id, -- TEXT: The build-id in lowercase hex, or a key that starts with `code:` or `run:` where there is no usable one.
  m.name AS module, -- TEXT: The name that holds across builds: no library version and no Cargo hash.
  m.path AS path, -- TEXT: Where it was when first recorded.
  m.arch AS arch, -- TEXT: Its instruction set.
  m.build_id_source AS build_id_source, -- TEXT: mapping or header (recorded), file (read at ingest, unverified), code (hash of the code) or recording (holds for one recording).
  m.has_symbols AS has_symbols, -- INTEGER: 1 if function names were found.
  m.has_lines AS has_lines, -- INTEGER: 1 if line information was found.
  m.has_code AS has_code, -- INTEGER: 1 if its machine code was found.
  m.has_inlines AS has_inlines -- INTEGER: 1 if inlined calls are known too; 0 where split DWARF was missing.
FROM _modules m;

-- A binary as one recording described it, so that it can be looked for again.
CREATE TABLE _run_modules (
  run_id INTEGER NOT NULL,
  position INTEGER NOT NULL,
  module_id INTEGER NOT NULL,
  recorded TEXT NOT NULL, -- JSON of model::ModuleRef
  findings TEXT NOT NULL, -- JSON list of model::Finding
  PRIMARY KEY (run_id, position)
) STRICT, WITHOUT ROWID;
CREATE INDEX _run_modules_by_module ON _run_modules (module_id);

-- One row per run and binary that the run's stacks touch.
CREATE VIEW run_modules AS SELECT DISTINCT
  r.name AS run, -- TEXT: The run's name.
  m.build_id AS build_id, -- TEXT: The binary's key.
  m.name AS module -- TEXT: The binary's name across builds.
FROM _runs r
JOIN _run_modules u ON u.run_id = r.id
JOIN _modules m ON m.id = u.module_id;

CREATE TABLE _segments (
  module_id INTEGER NOT NULL,
  position INTEGER NOT NULL,
  file_offset INTEGER NOT NULL,
  address INTEGER NOT NULL,
  size INTEGER NOT NULL,
  PRIMARY KEY (module_id, position)
) STRICT, WITHOUT ROWID;

CREATE TABLE _functions (
  id INTEGER PRIMARY KEY,
  module_id INTEGER NOT NULL,
  function TEXT NOT NULL,
  name TEXT NOT NULL,
  base_name TEXT NOT NULL,
  -- The file that sets it apart from namesakes; NULL where the name is unique by the language's rules.
  origin TEXT,
  decl_file TEXT,
  decl_line INTEGER
);
CREATE INDEX _functions_by_name ON _functions (module_id, function);

-- One row per function that some run met, inlined ones too.
CREATE VIEW source_functions AS SELECT
  m.build_id AS build_id, -- TEXT: The binary's key.
  m.name AS module, -- TEXT: The binary's name across builds.
  f.function AS function, -- TEXT: The function's name across builds, with its file appended if it has a namesake.
  f.name AS name, -- TEXT: The same without the file.
  f.base_name AS base_name, -- TEXT: The name without generic arguments and parameters, which matches across Rust's two manglings.
  f.decl_file AS decl_file, -- TEXT: The file that defines it.
  f.decl_line AS decl_line -- INTEGER: The line that defines it.
FROM _modules m
JOIN _functions f ON f.module_id = m.id;

CREATE TABLE _symbols (
  id INTEGER PRIMARY KEY,
  address INTEGER,
  size INTEGER,
  symbol TEXT NOT NULL,
  name TEXT NOT NULL,
  -- The source file by the symbol table, for a symbol with a namesake.
  origin TEXT,
  code_hash INTEGER,
  -- Set once a run has met the function.
  function_id INTEGER,
  flags INTEGER NOT NULL
);

-- One row per symbol of a binary, sampled or not. Of the kernel, only those in a stack.
CREATE VIEW functions AS SELECT
  m.build_id AS build_id, -- TEXT: The binary's key.
  m.name AS module, -- TEXT: The binary's name across builds.
  coalesce(f.function, s.name || ' [' || s.origin || ']', s.name) AS function, -- TEXT: Demangled, without hash or clone suffix, with its file appended if it has a namesake.
  s.name AS name, -- TEXT: The same without the file.
  f.decl_file AS decl_file, -- TEXT: The file that defines it; may be NULL if no run met it.
  s.symbol AS symbol, -- TEXT: The raw name in the symbol table.
  s.address AS address, -- INTEGER: ELF virtual address of its first byte; NULL if only a profile named it.
  s.size AS size, -- INTEGER: Its length in bytes.
  s.code_hash AS code_hash -- INTEGER: Hash of its code that ignores where things were placed; NULL if not computed.
FROM _modules m
JOIN _symbols s ON s.id BETWEEN m.id * 4294967296 AND m.id * 4294967296 + 4294967295
LEFT JOIN _functions f ON f.id = s.function_id;

CREATE TABLE _aliases (
  module_id INTEGER NOT NULL,
  address INTEGER NOT NULL,
  symbol TEXT NOT NULL,
  name TEXT NOT NULL,
  PRIMARY KEY (module_id, address, symbol)
) WITHOUT ROWID;

-- One row per name of a body that has several, the chosen one included. Join functions on build_id and address.
CREATE VIEW function_aliases AS SELECT
  m.build_id AS build_id, -- TEXT: The binary's key.
  a.address AS address, -- INTEGER: ELF virtual address of the shared body.
  a.name AS alias, -- TEXT: One of its names, demangled.
  a.symbol AS symbol -- TEXT: That name as the symbol table has it.
FROM _modules m
JOIN _aliases a ON a.module_id = m.id;

-- Whole source files, which the line diff needs: each once, compressed with zstd.
CREATE TABLE _texts (
  id INTEGER PRIMARY KEY,
  hash TEXT NOT NULL UNIQUE,
  content BLOB NOT NULL
) STRICT;

CREATE TABLE _files (
  id INTEGER PRIMARY KEY,
  module_id INTEGER NOT NULL,
  path TEXT NOT NULL,
  text_id INTEGER,
  -- 1 if the text was newer than the binary, and so may not be what was compiled.
  doubtful INTEGER NOT NULL,
  UNIQUE (module_id, path)
) STRICT;

-- A line whose text was not found has a NULL source, to be filled if the file turns up.
CREATE TABLE _source_lines (
  file_id INTEGER NOT NULL,
  line INTEGER NOT NULL,
  source TEXT,
  PRIMARY KEY (file_id, line)
) WITHOUT ROWID;

-- One row per line of a binary's sampled functions.
CREATE VIEW source_lines AS SELECT
  m.build_id AS build_id, -- TEXT: The binary's key.
  p.path AS file, -- TEXT: The path in the debug information.
  t.line AS line, -- INTEGER: Line number, from 1.
  t.source AS source -- TEXT: The line as written, indentation included.
FROM _modules m
JOIN _files p ON p.module_id = m.id
JOIN _source_lines t ON t.file_id = p.id
WHERE t.source IS NOT NULL;

CREATE TABLE _inline_chains (
  id INTEGER PRIMARY KEY,
  innermost TEXT NOT NULL,
  chain TEXT NOT NULL
);

CREATE TABLE _instructions (
  module_id INTEGER NOT NULL,
  address INTEGER NOT NULL,
  size INTEGER NOT NULL,
  function_id INTEGER NOT NULL,
  mnemonic TEXT NOT NULL,
  operands TEXT NOT NULL,
  target INTEGER,
  target_name TEXT,
  file_id INTEGER,
  line INTEGER,
  col INTEGER,
  chain_id INTEGER,
  PRIMARY KEY (module_id, address)
) WITHOUT ROWID;

-- One row per decoded instruction: hot functions whole, and the sampled instructions of the others.
CREATE VIEW instructions AS SELECT
  m.build_id AS build_id, -- TEXT: The binary's key.
  i.address AS address, -- INTEGER: ELF virtual address, as objdump prints it.
  f.function AS function, -- TEXT: The symbol that holds it.
  i.mnemonic AS mnemonic, -- TEXT: The operation; `(bad)` for bytes that do not decode.
  i.operands AS operands, -- TEXT: Its operands; on x86 in Intel order.
  p.path AS file, -- TEXT: The innermost source file.
  i.line AS line, -- INTEGER: The innermost line.
  i.col AS col, -- INTEGER: The innermost column.
  i.size AS length, -- INTEGER: Its length in bytes.
  i.target AS target, -- INTEGER: Where a direct call or jump goes.
  i.target_name AS target_name, -- TEXT: The function there, if it is another one.
  c.innermost AS inlined_function, -- TEXT: The innermost function inlined here; NULL if none.
  c.chain AS inline_chain -- TEXT: All functions inlined here, innermost first, one per line of text.
FROM _modules m
JOIN _instructions i ON i.module_id = m.id
JOIN _functions f ON f.id = i.function_id
LEFT JOIN _files p ON p.id = i.file_id
LEFT JOIN _inline_chains c ON c.id = i.chain_id;

-- A place in a binary that some run met. `form`, `position` and `anchor` are model::Position.
CREATE TABLE _locations (
  id INTEGER PRIMARY KEY,
  module_id INTEGER NOT NULL,
  form INTEGER NOT NULL,
  position INTEGER NOT NULL,
  anchor TEXT,
  address INTEGER,
  file_offset INTEGER,
  function_id INTEGER NOT NULL,
  approximate INTEGER NOT NULL
);

-- A location's inline chain. Level 0 is the innermost; the last level is the symbol that ran.
CREATE TABLE _frames (
  location_id INTEGER NOT NULL,
  level INTEGER NOT NULL,
  function_id INTEGER NOT NULL,
  file_id INTEGER,
  line INTEGER,
  col INTEGER,
  inlined INTEGER NOT NULL,
  PRIMARY KEY (location_id, level)
) WITHOUT ROWID;
