-- What is equal in two builds is stored once.
--
-- A binary's symbols, instructions and source lines are cut into short lists that hold no absolute address or line
-- number. Equal lists are stored once, and a build has one placement for each, which says where it lies.
-- The rows of a list have the ids from its `first_row`, a multiple of 4096.

CREATE TABLE _lists (
  hash BLOB PRIMARY KEY,
  first_row INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- Names, paths and the words of instructions.
CREATE TABLE _strings (
  id INTEGER PRIMARY KEY,
  text TEXT NOT NULL UNIQUE
);

CREATE TABLE _module_functions (
  id INTEGER PRIMARY KEY,
  module_id INTEGER NOT NULL,
  label_id INTEGER NOT NULL,
  name_id INTEGER NOT NULL,
  base_name_id INTEGER NOT NULL,
  origin_id INTEGER,
  decl_file_id INTEGER,
  decl_line INTEGER
);
CREATE INDEX _module_functions_by_label ON _module_functions (module_id, label_id);

CREATE TABLE _module_files (
  id INTEGER PRIMARY KEY,
  module_id INTEGER NOT NULL,
  path_id INTEGER NOT NULL,
  text_id INTEGER,
  doubtful INTEGER NOT NULL,
  UNIQUE (module_id, path_id)
) STRICT;

CREATE TABLE _listed_symbols (
  id INTEGER PRIMARY KEY,
  distance INTEGER, -- From the placement's address
  size INTEGER,
  symbol TEXT NOT NULL,
  name TEXT, -- NULL if it is the symbol
  origin TEXT,
  code_hash INTEGER,
  is_loose INTEGER NOT NULL
);

-- `id` is that of the list's first symbol in the module.
CREATE TABLE _symbol_placements (
  id INTEGER PRIMARY KEY,
  first_row INTEGER NOT NULL,
  address INTEGER
) STRICT;

-- The symbols that some run met.
CREATE TABLE _symbol_uses (
  id INTEGER PRIMARY KEY,
  function_id INTEGER,
  flags INTEGER NOT NULL
);

-- An instruction's id is `first_row` plus its distance in bytes from the list's first.
-- A slot is a position among the placement's numbers, which hold all that differs from build to build.
CREATE TABLE _listed_instructions (
  id INTEGER PRIMARY KEY,
  size INTEGER NOT NULL,
  mnemonic_id INTEGER NOT NULL,
  operands_id INTEGER NOT NULL, -- char(1) in the text stands for the number, in hex
  slot INTEGER, -- That of the number
  jump INTEGER, -- Or else the number, as a distance from the placement's address
  has_target INTEGER NOT NULL, -- 1 if the number is where a call or jump goes
  target_name_id INTEGER,
  file_slot INTEGER, -- That of the file's place in the module. The next has the line that `line` counts from
  line INTEGER,
  col INTEGER,
  chain_id INTEGER
);

CREATE TABLE _code_placements (
  module_id INTEGER NOT NULL,
  address INTEGER NOT NULL,
  reach INTEGER NOT NULL, -- The distance to its last instruction
  function_id INTEGER NOT NULL,
  first_row INTEGER NOT NULL,
  width INTEGER NOT NULL,
  numbers BLOB NOT NULL, -- In decimal, each of `width` characters
  PRIMARY KEY (module_id, address)
) WITHOUT ROWID;
CREATE INDEX _code_placements_by_function ON _code_placements (function_id);

-- A line's id is `first_row` plus its distance from the list's first, which is below 256.
CREATE TABLE _listed_lines (
  id INTEGER PRIMARY KEY,
  source TEXT -- NULL while the file has not been found
);

CREATE TABLE _line_placements (
  file_id INTEGER NOT NULL,
  first_line INTEGER NOT NULL,
  first_row INTEGER NOT NULL,
  lines INTEGER NOT NULL,
  PRIMARY KEY (file_id, first_line)
) WITHOUT ROWID;

-- A large source file has no `content` in _texts, but parts, so that an edit adds only one of them.
CREATE TABLE _listed_texts (
  id INTEGER PRIMARY KEY,
  content BLOB NOT NULL
) STRICT;

CREATE TABLE _text_placements (
  text_id INTEGER NOT NULL,
  position INTEGER NOT NULL,
  first_row INTEGER NOT NULL,
  PRIMARY KEY (text_id, position)
) STRICT, WITHOUT ROWID;
